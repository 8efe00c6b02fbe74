"""From a traced graph to something that runs."""

from collections.abc import Callable, Sequence
from functools import partial

from gradloom.compiler.checking.stages import Stages
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Graph
from gradloom.compiler.ir.dims import NeedsNumberError, symbol
from gradloom.compiler.ir.garbage import without_collections
from gradloom.compiler.ir.sizing import assuming
from gradloom.compiler.ir.types import row_major
from gradloom.compiler.passes.context import Pass, PassContext
from gradloom.compiler.passes.quantization.freezing import freezing_points, frozen
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes, verify_after
from gradloom.runtime.comm.agreement import replica_plan
from gradloom.runtime.devices import get_device, selected_device
from gradloom.runtime.devices.interface import Device, Executable
from gradloom.runtime.execution.checked import Checked
from gradloom.runtime.execution.dump import Dump
from gradloom.runtime.execution.partitioned import Partitioned, is_spread
from gradloom.runtime.execution.phased import Phased
from gradloom.runtime.execution.resizable import Resizable
from gradloom.runtime.state.served import with_stripes
from gradloom.runtime.state.state import State
from gradloom.runtime.system import forks, profile, settings
from gradloom.runtime.system.settings import Settings


def compile_graph(
    graph: Graph,
    state: Sequence[State] = (),
    *,
    sink: bool = False,
    device: str | None = None,
    passes: Sequence[str | Pass] | None = None,
    check: bool = False,
) -> Executable:
    """Compile for a device, by default the selected one, with a State for each state parameter.

    With `sink`, the executable reads the graph's inputs from a queue: see `run_steps`.
    `passes` replace those that every device runs; the device's own follow.
    """
    wanted, given = [x.type for x in graph.state_params], [x.type for x in state]
    if wanted != given:
        shown = [", ".join(map(str, types)) for types in (wanted, given)]
        raise OpError(f"@{graph.name} has state ({shown[0]}), but was given ({shown[1]})")
    if len(set(state)) < len(state):
        raise OpError(f"@{graph.name} was given one State for two parameters")
    graph, state = with_stripes(graph, state)
    with forks.COMPILING:
        chosen, options = get_device(device or selected_device()), settings.current()
    options = options._replace(check=check or options.check)
    pipeline = [
        *(graph_passes(sink=sink, target=chosen.target) if passes is None else passes),
        *device_passes(chosen.target),
    ]

    foreign = not all(isinstance(entry, str) for entry in pipeline)
    if not sink:
        _keep_input_layouts(graph, pipeline)
    compile = partial(_compile, chosen, options, foreign)

    def at_its_sizes(form: Graph) -> Executable:
        if is_spread(form, state):
            _require_numbers(form, "sharding")
            return Partitioned(form, state, pipeline, compile)
        return compile(form, pipeline, lambda: state)

    def variant(is_frozen: bool) -> Executable:
        form = frozen(graph) if is_frozen else graph
        return Resizable(form, at_its_sizes, sink=sink) if form.sizes else at_its_sizes(form)

    held = dict(zip(graph.state_params, state, strict=True))
    points = {held[counter]: count for counter, count in freezing_points(graph).items()}
    return Phased(variant, points, sink=sink) if points else variant(False)


def _keep_input_layouts(graph: Graph, pipeline: list[str | Pass]) -> None:
    """The graph passes clear every layout, but those of the inputs are the caller's choice."""
    layouts = [value.layout for value in graph.inputs]

    def restore_input_layouts(graph: Graph, context: PassContext) -> None:
        for value, layout in zip(graph.inputs, layouts, strict=True):
            value.layout = layout

    if "assign-layout" in pipeline and any(x != row_major(len(x)) for x in layouts):
        pipeline.insert(pipeline.index("assign-layout"), restore_input_layouts)


def _require_numbers(graph: Graph, who: str) -> None:
    if graph.sizes:
        raise NeedsNumberError(sum(map(symbol, graph.sizes)), who)


def _compile(
    device: Device,
    options: Settings,
    foreign: bool,
    graph: Graph,
    passes: Sequence[str | Pass],
    state: Callable[[], Sequence[State]],
) -> Executable:
    dump = Dump(options.dump_ir, graph) if options.dump_ir else None
    stages = Stages(graph) if options.check else None
    load = partial(device.load, options=options)

    def observe(name: str, graph: Graph, context: PassContext) -> None:
        if dump:
            dump.after_pass(name, graph, context)
        if stages or foreign:
            verify_after(name, graph)
        if stages:
            stages.add(name, graph)

    with forks.COMPILING, profile.activity("compiling"), without_collections():
        lowered = run_passes(graph, passes, observe, options.disable_pass, device.target)
        with assuming(lowered):
            executable = load(lowered, state())
    executable.replica_plan = replica_plan(graph, lowered)
    if dump:
        for name, text in executable.listings().items():
            dump.write(name, text)
    device.statistics.graphs_compiled += 1
    return Checked(executable, state(), stages, load) if stages else executable
