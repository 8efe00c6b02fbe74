"""Compiles a graph unless an equal one is at hand, and computes values in mid-trace."""

import weakref
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any

from gradloom.compiler.ir import Array, Graph, Node, Value, dims
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.sizing import has_symbols, substituted
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.eager.recorder import escaped, evaluated
from gradloom.frontends.common.tracing.input_layouts import Layouts, laid_out
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.symbols import symbols_of
from gradloom.frontends.common.tracing.trace import Trace, current_frame, eagerly, give_up_regions
from gradloom.runtime import Executable, State, compile_graph
from gradloom.runtime.devices import selected_device
from gradloom.runtime.execution.variants import Variants
from gradloom.runtime.system.job import current_job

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
) -> Executable:
    """`keep` holds on to it for a while, for a caller that will trace the same graph again."""
    layouts = layouts if selected_device() == "cpu" and not sink else ()
    # Within a trace, comparing extents would add to its guards.
    with Assumptions({}):
        form = _fingerprint(graph), graph.guards, layouts
        key = form, tuple(map(weakref.ref, states)), sink, selected_device()
        executable = _compiled.get(key)
        if executable is None or executable.is_stale:
            aliases, graph = [state.alias() for state in states], laid_out(graph, layouts)
            executable = _compiled[key] = compile_graph(graph, aliases, sink=sink)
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
        # An effect reports its location, so two that differ in that are not the same.
        place = node.location if node.op.effectful else node.on_host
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
    # Any of these may be the one that gives a symbol its value.
    for param in trace.root.graph.inputs if trace.symbols.sizes else ():
        if has_symbols(param.type) and isinstance(known := trace.origin[param], Known):
            graph.add_param(param.type)
            inputs.append(known.array)
    graph, _ = trace.symbols.settle(graph, is_reused=False)
    with eagerly():
        arrays = executable_for(graph, states, keep=True).run(inputs)
    at_hand = (trace.computed or {}) | dict(zip(results, arrays, strict=True))
    trace.computed = {value: array for value, array in at_hand.items() if value in held}
    return arrays[0]


def _held(trace: Trace) -> set[Value]:
    """The values that Python can still use. Later reads start from those that are computed."""
    trace.tensors[:] = [reference for reference in trace.tensors if reference() is not None]
    return {x._value for reference in trace.tensors if (x := reference()) is not None}


def _from_sizes(trace: Trace, wanted: Value) -> Array:
    """A constant, once the symbols that it depends on are pinned."""
    graph, inputs, _, _ = _needed_for(trace, wanted, {}, set())
    names = sorted(symbols_of([node.op for node in graph.nodes]))
    sizes = {name: trace.symbols.pin(dims.symbol(name)) for name in names}
    known: dict[Value, Any] = dict(zip(graph.params, map(Known, inputs), strict=True))
    for node in graph.nodes:
        results = evaluated(substituted(node.op, sizes), [known[x] for x in node.inputs]).outputs
        known.update(zip(node.outputs, results, strict=True))
    array: Array = known[graph.results[0]].array
    return array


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
