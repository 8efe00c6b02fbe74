"""Compiles a graph unless an equal one is at hand, and computes values in mid-trace."""

from collections import deque
from collections.abc import Hashable, Sequence
from weakref import WeakValueDictionary

from gradloom.compiler.ir import Array, Graph, Node, Value
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.trace import (
    Known,
    Trace,
    current_frame,
    escaped,
    give_up_regions,
)
from gradloom.runtime import Executable, State, compile_graph
from gradloom.runtime.devices import selected_device

_compiled: WeakValueDictionary[Hashable, Executable] = WeakValueDictionary()
_recent: deque[Executable] = deque(maxlen=16)


def executable_for(
    graph: Graph, states: Sequence[State], *, sink: bool = False, keep: bool = False
) -> Executable:
    """`keep` holds on to it for a while, for a caller that will trace the same graph again."""
    key = _fingerprint(graph), tuple(states), sink, selected_device()
    executable = _compiled.get(key)
    if executable is None or executable.is_stale:
        executable = _compiled[key] = compile_graph(graph, states, sink=sink)
    if keep and executable not in _recent:
        _recent.append(executable)
    return executable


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
    reason = "Python reads a tensor's value"
    if frame.trace.owner[value].conditional or frame.conditional:
        give_up_regions(reason)
    frame.trace.single_use = frame.trace.single_use or at_script(reason)
    return _compute(frame.trace, value)


def _compute(trace: Trace, wanted: Value) -> Array:
    """Run the part of the trace that a value depends on, with this call's arguments."""
    graph, inputs, states = Graph("value"), [], []
    state_of = {param: state for state, param in trace.states.items()}
    copies: dict[Value, Value] = {}
    pending = [wanted]
    while pending:
        value = pending[-1]
        node: Node | None = value.node
        origin = trace.origin.get(value)
        needed = [origin] if origin else node.inputs if node else []
        if missing := [other for other in needed if other not in copies]:
            pending += missing
        elif pending.pop() in copies:
            continue
        elif origin:
            copies[value] = copies[origin]
        elif node:
            graph.nodes.append(node.clone(copies))
        elif isinstance(value, Known):
            copies[value] = graph.add_param(value.type)
            inputs.append(value.array)
        else:
            copies[value] = graph.add_param(value.type, value.name, state=True)
            states.append(state_of[value])
    graph.results = [copies[wanted]]
    return executable_for(graph, states, keep=True).run(inputs)[0]
