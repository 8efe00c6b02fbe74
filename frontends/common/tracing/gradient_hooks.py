"""Identities whose gradients go through a script's rule."""

import itertools
from collections.abc import Callable, Container, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Value, build_region, inline
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.ordering import dependencies, eager_order
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.gradients import tracing_frame, with_gradient
from gradloom.frontends.common.tracing.trace import current_frame

Rule = Callable[[list[Value]], Sequence[Value]]


def hooked(values: Sequence[Value], rule: Rule) -> list[Value]:
    """The same values. The rule is given their gradients, and gives those that go on."""
    return with_gradient(lambda inputs: inputs, lambda _, __, grads: rule(grads), values)


def hooked_since(moment: int, value: Value, rule: Rule) -> tuple[Value, Node]:
    """As `hooked`, and for the uses that the value has had since that `Trace.moment` too.

    Gives what later uses are to read, and the new node. The rules of earlier calls run first.
    """
    frame = tracing_frame()
    recent = {x.node for x in itertools.islice(frame.trace.owner, moment, None)}
    value = source = frame.own(value)
    while source.node and source.node in recent and source.node in frame.trace.hooks:
        source = source.node.inputs[0]
    # A `recompute` has no results until they are used.
    readers = [
        x for x in frame.graph.nodes if source in x.inputs and (x in recent or not x.outputs)
    ]
    (result,) = hooked([source], rule)
    assert result.node
    frame.trace.hooks.add(result.node)
    if readers:
        for node in readers:
            node.inputs = [result if x is source else x for x in node.inputs]
        with frame.trace.observer.paused():  # It would take a library for the script's code.
            _reorder(frame.graph, frame.trace.hooks)
    return result if value is source else value, result.node


def _reorder(graph: Graph, hooks: Container[Node]) -> None:
    """A hook's effects belong to the backward pass, so they give it no place among the others."""
    dag = dependencies(graph, unordered=hooks)
    if not nx.is_directed_acyclic_graph(dag):
        raise unsupported("a tensor's hook that reads what was computed from that tensor")
    graph.nodes = eager_order(dag)


def unhook(node: Node) -> None:
    """Take back what `hooked_since` has added, unless the gradient has been taken."""
    running = current_frame()
    frame = running and running.trace.owner.get(node.outputs[0])
    while frame and not frame.differentiates:
        frame = frame.parent
    if frame and not frame.request:
        like, others = node.regions[1].params, node.inputs[1:]
        node.regions[1] = build_region("backward", like, lambda p: [p[-1], *_zeros(others)])


def hooked_call(
    function: Callable[[list[Value]], list[Value]],
    inputs: Sequence[Value],
    weights: Sequence[Value],
    rule: Rule,
) -> list[Value]:
    """Apply a function. The rule maps its inputs' and then its results' gradients to the former.

    It runs if a gradient is wanted for an input or a weight. It belongs to a node before the call,
    and needs values from after it. A second node sends those back, as the gradients of tokens.
    """
    frame, count = tracing_frame(), len(inputs)
    entered = _identity([*inputs, *weights], count)
    results = function(entered.outputs[:count])
    with frame.child("rule", conditional=True) as region:
        grads = [region.parameter(x.type, None) for x in (*inputs, *results)]
        region.graph.results = [region.own(x) for x in rule(grads)]
    captured = [_as_floats(ops.stop_gradient(x)) for x in region.captures]
    tokens = [Value(x.type, "token", entered) for x in (*results, *captured)]
    entered.outputs += tokens
    frame.trace.owner.update(dict.fromkeys(tokens, frame))
    entered.regions = _entry_regions(entered, count, region.graph)
    return _exit(results, captured, tokens)


def _zeros(like: Sequence[Value]) -> list[Value]:
    return [ops.full(x.type, 0) for x in like]


def _as_floats(x: Value) -> Value:
    """Only those have gradients."""
    return x if x.dtype.is_inexact else ops.cast(x, DType.F64)


def _identity(operands: Sequence[Value], count: int) -> Node:
    """Of the first operands."""
    passed = operands[:count]
    forward = build_region("forward", operands, lambda p: p[:count])
    backward = build_region(
        "backward",
        [*operands, *passed, *passed],
        lambda p: [*p[len(p) - count :], *_zeros(operands[count:])],
    )
    return tracing_frame().emit(ops.CustomGradient(), operands, [forward, backward])


def _entry_regions(node: Node, count: int, rule: Graph) -> list[Graph]:
    def backward(params: list[Value]) -> list[Value]:
        pairs = zip(params[len(params) - len(node.outputs) :], rule.params, strict=True)
        grads = inline(rule, [ops.cast(seed, param.dtype) for seed, param in pairs])
        return [*grads, *_zeros(node.inputs[count:])]

    return [
        build_region("forward", node.inputs, lambda p: [*p[:count], *_zeros(node.outputs[count:])]),
        build_region("backward", [*node.inputs, *node.outputs, *node.outputs], backward),
    ]


def _exit(results: list[Value], captured: list[Value], tokens: list[Value]) -> list[Value]:
    operands, count = [*results, *captured, *tokens], len(results)

    def backward(params: list[Value]) -> list[Value]:
        seeds = params[len(params) - count :]
        return [*seeds, *_zeros(captured), *seeds, *params[count : count + len(captured)]]

    regions = [
        build_region("forward", operands, lambda params: params[:count]),
        build_region("backward", [*operands, *results, *results], backward),
    ]
    return ops.CustomGradient().emit(*operands, regions=regions)
