"""Compiles a graph unless an equal one is at hand, and computes values in mid-trace."""

import weakref
from collections.abc import Container, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Graph, Kind, Node, Value, dims
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.sizing import has_symbols, substituted
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.eager.recorder import escaped, evaluated
from gradloom.frontends.common.tracing.input_layouts import Layouts, laid_out
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.provisional import Provisional, Turnover, can_interpret
from gradloom.frontends.common.tracing.symbols import symbols_of
from gradloom.frontends.common.tracing.trace import Trace, current_frame, eagerly, give_up_regions
from gradloom.runtime import Executable, State, compile_graph
from gradloom.runtime.devices import selected_device
from gradloom.runtime.execution.variants import Variants
from gradloom.runtime.system.job import current_job

_MOST_SLIGHT_NODES, _MOST_SLIGHT_ELEMENTS = 32, 100_000
_SLIGHT_KINDS = Kind.SOURCE, Kind.VIEW, Kind.ELEMENTWISE, Kind.JOIN, Kind.GATHER, Kind.REDUCTION
_compiled = weakref.WeakValueDictionary[Hashable, Executable]()


class _Kept:
    """An executable that has no owner. It goes as soon as any of its state does."""

    def __init__(self, executable: Executable, states: Sequence[State]) -> None:
        self.executable, self.nbytes, this = executable, executable.nbytes, weakref.ref(self)

        def drop(state: object) -> None:
            if kept := this():
                _kept.discard(kept)

        self._watches = [weakref.ref(state, drop) for state in states]


_kept = Variants[_Kept]()


def executable_for(
    graph: Graph,
    states: Sequence[State],
    *,
    sink: bool = False,
    keep: bool = False,
    layouts: Layouts = (),
    turnover: Turnover | None = None,
) -> Executable:
    """`keep` holds on to it for a while, for a caller that will trace the same graph again.

    While the `turnover` of its function is high, a new graph is not compiled at once.
    """
    layouts = layouts if selected_device() != "reference" and not sink else ()
    # Within a trace, comparing extents would add to its guards.
    with Assumptions({}):
        form = _fingerprint(graph), graph.guards, layouts
        key = form, tuple(map(weakref.ref, states)), sink, selected_device()
        executable = _compiled.get(key)
        if executable is None or executable.is_stale:
            aliases = [state.alias() for state in states]
            compile = partial(compile_graph, laid_out(graph, layouts), aliases, sink=sink)
            waits = turnover and turnover.note_graph() and can_interpret(graph)
            executable = Provisional(graph, aliases, compile) if waits else compile()
            _compiled[key] = executable
    if keep:
        found = _kept.find(executable)
        _kept.use(executable, found[0] if found else _Kept(executable, states))
    return executable


def graph_hash(graph: Graph) -> int:
    """Equal for graphs that would share an executable."""
    return hash((_fingerprint(graph), graph.guards))


def _fingerprint(graph: Graph) -> Hashable:
    number = {param: index for index, param in enumerate(graph.params)}
    parts: list[Hashable] = [(param.type, param in graph.state) for param in graph.params]
    for node in graph.nodes:
        inputs = [number[value] for value in node.inputs]
        # These report their location, so two that differ in that are not the same.
        reports = node.op.effectful or isinstance(node.op, ops.LibraryCall)
        place = node.location if reports else node.on_host
        parts.append((node.op, place, *inputs, *map(_fingerprint, node.regions)))
        number.update({value: len(number) + n for n, value in enumerate(node.outputs)})
    return (*parts, tuple(number[value] for value in (*graph.exits, *graph.updates)))


def contents(value: Value) -> Array:
    """A value's elements. Asking for those of a symbolic one ties the trace to this call."""
    if isinstance(value, Known):
        return value.array
    frame = current_frame()
    if frame is None or value not in frame.trace.owner:
        raise escaped()
    if value in frame.trace.symbols.derived:
        return _from_sizes(frame.trace, value)
    reason = "Python reads a tensor's value"
    if frame.trace.owner[value].conditional or frame.conditional:
        give_up_regions(reason)
    frame.trace.single_use = frame.trace.single_use or at_script(reason)
    return _compute(frame.trace, value)


def _compute(trace: Trace, wanted: Value) -> Array:
    """Run the part of the trace that a value depends on, with this call's arguments."""
    if isinstance(known := trace.origin.get(wanted), Known):
        return known.array
    if trace.computed and wanted in trace.computed:
        return trace.computed[wanted]
    # One read is usual, and need store nothing. Ranks must all run the same collectives.
    held = _held(trace) if trace.computed is not None and current_job().size == 1 else set()
    graph, inputs, states, results = _needed_for(trace, wanted, trace.computed or {}, held)
    if not states and _is_slight(graph, trace.symbols.sizes):
        arrays = _in_numpy(graph, inputs, trace.symbols.sizes)
    else:
        arrays = _on_device(trace, graph, inputs, states)
    at_hand = (trace.computed or {}) | dict(zip(results, arrays, strict=True))
    trace.computed = {value: array for value, array in at_hand.items() if value in held}
    return arrays[0]


def _is_slight(graph: Graph, sizes: Sizes) -> bool:
    """As is the way from an argument to a length or a mask, which compiling would never repay."""
    if len(graph.nodes) > _MOST_SLIGHT_NODES:
        return False
    elements = (dims.substitute(x.type.size, sizes) for n in graph.nodes for x in n.outputs)
    is_plain = all(node.kind in _SLIGHT_KINDS for node in graph.nodes)
    return is_plain and sum(elements) <= _MOST_SLIGHT_ELEMENTS


def _in_numpy(graph: Graph, inputs: Sequence[Array], sizes: Sizes) -> list[Array]:
    known: dict[Value, Any] = dict(zip(graph.params, map(Known, inputs), strict=True))
    for node in graph.nodes:
        results = evaluated(substituted(node.op, sizes), [known[x] for x in node.inputs]).outputs
        known.update(zip(node.outputs, results, strict=True))
    return [known[value].array.copy() for value in graph.results]


def _on_device(trace: Trace, graph: Graph, inputs: list[Array], states: list[State]) -> list[Array]:
    # Any of these may be the one that gives a symbol its value.
    for param in trace.root.graph.inputs if trace.symbols.sizes else ():
        if has_symbols(param.type) and isinstance(known := trace.origin[param], Known):
            graph.add_param(param.type)
            inputs.append(known.array)
    graph, _ = trace.symbols.settle(graph, is_reused=False)
    with eagerly():
        return executable_for(graph, states, keep=True, turnover=trace.turnover).run(inputs)


def _held(trace: Trace) -> set[Value]:
    """The values that Python can still use. Later reads start from those that are computed."""
    trace.tensors[:] = [reference for reference in trace.tensors if reference() is not None]
    return {x._value for reference in trace.tensors if (x := reference()) is not None}


def _from_sizes(trace: Trace, wanted: Value) -> Array:
    """A constant, once the symbols that it depends on are pinned."""
    graph, inputs, _, _ = _needed_for(trace, wanted, {}, set())
    names = sorted(symbols_of([node.op for node in graph.nodes]))
    sizes = {name: trace.symbols.pin(dims.symbol(name)) for name in names}
    return _in_numpy(graph, inputs, sizes)[0]


def _needed_for(
    trace: Trace, wanted: Value, computed: Mapping[Value, Array], kept: Container[Value]
) -> tuple[Graph, list[Array], list[State], list[Value]]:
    """With what its results stand for: the wanted value, and the `kept` ones on the way to it."""
    graph, inputs, states, results = Graph("value"), [], [], [wanted]
    state_of = {param: state for state, param in trace.states.items()}
    copies: dict[Value, Value] = {}
    pending = [wanted]
    while pending:
        value = pending[-1]
        node: Node | None = value.node
        origin = trace.origin.get(value)
        given = origin if isinstance(origin, Known) and trace.owner[value] is trace.root else None
        if value in computed:
            given, node = Known(computed[value]), None
        origin = None if given else origin
        needed = [origin] if origin else node.inputs if node else []
        if missing := [other for other in needed if other not in copies]:
            pending += missing
        elif pending.pop() in copies:
            continue
        elif origin:
            copies[value] = copies[origin]
        elif node:
            graph.nodes.append(node.clone(copies))
            results += [value] if value in kept and value is not wanted else []
        elif isinstance(known := given or value, Known):
            copies[value] = graph.add_param(value.type)
            inputs.append(known.array)
        else:
            copies[value] = graph.add_param(value.type, value.name, state=True)
            states.append(state_of[value])
    graph.results = [copies[value] for value in results]
    return graph, inputs, states, results
