"""From a traced graph to something that runs."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gradloom.compiler.errors import OpError
from gradloom.compiler.freezing import freezing_points, frozen
from gradloom.compiler.ir import Graph
from gradloom.compiler.pipeline import graph_passes, run_passes
from gradloom.runtime import profile, settings
from gradloom.runtime.comm.plan import replica_plan
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.interface import Device, Executable
from gradloom.runtime.dump import Dump
from gradloom.runtime.phases import Phased
from gradloom.runtime.state import State


def compile_graph(
    graph: Graph, state: Sequence[State] = (), *, sink: bool = False, device: str | None = None
) -> Executable:
    """Compile for a device, by default the selected one, with a State for each state parameter.

    With `sink`, the executable's one input is a number of steps, and it reads the graph's inputs
    from a queue. Its results are the number of steps that it ran, then the last step's results.
    """
    wanted, given = [x.type for x in graph.state_params], [x.type for x in state]
    if wanted != given:
        shown = [", ".join(map(str, types)) for types in (wanted, given)]
        raise OpError(f"@{graph.name} has state ({shown[0]}), but was given ({shown[1]})")
    if len(set(state)) < len(state):
        raise OpError(f"@{graph.name} was given one State for two parameters")
    chosen = get_device(device or settings.device_name())
    held = dict(zip(graph.state_params, state, strict=True))
    points = {held[counter]: count for counter, count in freezing_points(graph).items()}
    if not points:
        return _compile(graph, state, sink, chosen)

    def variant(is_frozen: bool) -> Executable:
        return _compile(frozen(graph) if is_frozen else graph, state, sink, chosen)

    return Phased(variant, points, sink=sink)


def _compile(graph: Graph, state: Sequence[State], sink: bool, chosen: Device) -> Executable:
    folder = settings.dump_folder()
    dump = Dump(folder, graph) if folder else None
    passes = [*graph_passes(sink=sink), *chosen.lowering]
    with profile.activity("compiling"), _without_collections():
        lowered = run_passes(graph, passes, dump.after_pass if dump else None)
        executable = chosen.load(lowered, state)
    executable.replica_plan = replica_plan(graph, lowered)
    if dump:
        for name, text in executable.listings().items():
            dump.write(name, text)
    chosen.statistics.graphs_compiled += 1
    return executable


@contextmanager
def _without_collections() -> Iterator[None]:
    """Passes make objects so fast that looking for cycles among them would slow them by a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
