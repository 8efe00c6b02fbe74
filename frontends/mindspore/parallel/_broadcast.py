"""`parameter_broadcast`: every rank starts from rank 0's parameters."""

from collections.abc import Iterable
from weakref import WeakSet

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph
from gradloom.frontends.common.script.location import script_location
from gradloom.frontends.mindspore._core.parallel_context import auto_parallel_context
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.runtime import State, compile_graph
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.system.job import current_job

_shared: WeakSet[State] = WeakSet()


def broadcast_if_asked(parameters: Iterable[Parameter], *, again: bool, resumed: str = "") -> None:
    """`resumed` describes the point of training, if this rank has loaded its own state there."""
    if current_job().size == 1 or not auto_parallel_context().get("parameter_broadcast"):
        return
    if auto_parallel_context().partitions:
        return  # A sharded step always starts from rank 0's values.
    common = dict.fromkeys(
        x._state for x in parameters if not (x.layerwise_parallel or x.is_param_ps)
    )
    if not (
        states := [state for state in common if not state.cut and (again or state not in _shared)]
    ):
        return
    points = set(world.share(Purpose("the start of training"), resumed)) if again else {""}
    if len(points) == 1 and points != {""}:
        _shared.update(states)  # Statistics and ranges are each rank's own, and must stay so.
        return
    graph = Graph("parameter_broadcast")
    params = [graph.add_param(state.type, state=True) for state in states]
    with Builder(graph, script_location()):
        graph.updates = dict(
            zip(params, ops.Replicate(current_job().size).emit(*params), strict=True)
        )
    # The graph only moves data, once, so kernels for it would not repay their compilation.
    compile_graph(graph, states, device="reference").run()
    _shared.update(states)
