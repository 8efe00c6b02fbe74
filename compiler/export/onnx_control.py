"""ONNX for branches and loops."""

from collections.abc import Sequence
from typing import Any

from onnx import GraphProto, ValueInfoProto

from gradloom.compiler import ops
from gradloom.compiler.export.translator import OnnxValue, Results, Translator, translates
from gradloom.compiler.export.writer import describe
from gradloom.compiler.ir import Builder, DType, Graph, Node, Value


def _outputs(
    t: Translator, found: Sequence[OnnxValue], like: Sequence[Value]
) -> list[ValueInfoProto]:
    """A subgraph must make its outputs itself, each under a name of its own."""
    pairs = zip(found, like, strict=True)
    return [describe(t.emit("Identity", t.name(x)), v.dtype, v.shape) for x, v in pairs]


def _branch(t: Translator, region: Graph, arguments: list[OnnxValue]) -> GraphProto:
    with t.nested():
        outputs = _outputs(t, t.run(region, arguments), region.results)
        return t.graph(region.name, [], outputs)


@translates(ops.If)
def branch(t: Translator, op: ops.If, node: Node) -> Results:
    condition, *arguments = (t.operands[x] for x in node.inputs)
    if condition.array is not None:
        return t.run(node.regions[0 if condition.array else 1], arguments)
    then, otherwise = (_branch(t, region, arguments) for region in node.regions)
    results = [t.fresh("result") for _ in node.outputs]
    t.add("If", [t.name(condition)], results, then_branch=then, else_branch=otherwise)
    return results


@translates(ops.Scan)
def scan(t: Translator, op: ops.Scan, node: Node) -> Results:
    body, (starts, invariant, sequences) = node.regions[0], op.split(node.inputs)
    carried, _, slices = (
        [describe(t.fresh("step"), x.dtype, x.shape) for x in params]
        for params in op.split(body.params)
    )
    scanned = list(map(t.name, sequences))
    if not scanned:  # ONNX takes the length from a sequence.
        counting = Graph()
        with Builder(counting):
            counting.results = [ops.Iota(op.length)()]
        scanned = list(map(t.name, t.run(counting, [])))
    given = [*map(t.name, starts), *scanned]
    fixed = [t.operands[x] for x in invariant]
    with t.nested():
        first, last = ([OnnxValue(x.name) for x in infos] for infos in (carried, slices))
        outputs = _outputs(t, t.run(body, [*first, *fixed, *last]), body.results)
        slices = slices or [describe(t.fresh("turn"), DType.I32, ())]
        graph = t.graph(body.name, [*carried, *slices], outputs)
    results, stacks = [t.fresh("result") for _ in node.outputs], len(node.outputs) - op.carried
    directions: dict[str, Any] = {"scan_input_directions": [int(op.reverse)] * len(scanned)}
    directions |= {"scan_output_directions": [int(op.reverse)] * stacks} if stacks else {}
    t.add("Scan", given, results, body=graph, num_scan_inputs=len(scanned), **directions)
    return results


@translates(ops.While)
def loop(t: Translator, op: ops.While, node: Node) -> Results:
    """ONNX takes the first test from outside the loop, and the later ones from its body."""
    test, body = node.regions
    arguments = [t.operands[x] for x in node.inputs]
    (first,) = t.run(test, arguments)
    counters = [describe(t.fresh("trip"), DType.I64, ()), describe(t.fresh("go"), DType.BOOL, ())]
    carried = [describe(t.fresh("carried"), x.dtype, x.shape) for x in node.outputs]
    with t.nested():
        fixed = arguments[op.carried :]
        new = t.run(body, [*(OnnxValue(x.name) for x in carried), *fixed])
        outputs = _outputs(t, [*t.run(test, [*new, *fixed]), *new], [*test.results, *node.outputs])
        graph = t.graph(body.name, [*counters, *carried], outputs)
    results = [t.fresh("result") for _ in node.outputs]
    t.add("Loop", ["", *map(t.name, [first, *arguments[: op.carried]])], results, body=graph)
    return results
