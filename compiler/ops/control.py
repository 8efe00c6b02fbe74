"""Branches and loops."""

from collections.abc import Sequence

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import (
    Array,
    Binding,
    Gradients,
    Graph,
    Host,
    Kind,
    Node,
    TensorType,
    Value,
    build_region,
    inline,
    register_op,
)
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.effects import FLAG, TAPE, Dequeue, TapePop, TapePush
from gradloom.compiler.ops.regions import (
    RegionOp,
    pull_back,
    require_types,
    types_of,
    zeros_for_none,
)
from gradloom.compiler.ops.shape import full
from gradloom.compiler.ops.type_rules import require


def _require_repeatable(node: Node) -> None:
    """The gradients below run their regions a second time, which must give the same values."""
    if any(isinstance(inner.op, Dequeue) for region in node.regions for inner in region.walk()):
        raise UnsupportedError(f"{node.op.name} has no gradient when it reads the dataset queue")
    if any(isinstance(inner.op, TapePop) for region in node.regions for inner in region.nodes):
        raise UnsupportedError("the gradient of a loop cannot be differentiated again")


@register_op("if")
class If(RegionOp):
    """Runs its first region or its second on the operands after the condition."""

    region_count = 2
    op_kind = Kind.CONTROL

    def infer(
        self, inputs: Sequence[TensorType], then: Graph, otherwise: Graph
    ) -> list[TensorType]:
        require(list(inputs[:1]) == [FLAG], f"the condition must be {FLAG}")
        for branch in (then, otherwise):
            require_types(branch.params, inputs[1:], "a branch takes")
        require_types(otherwise.results, types_of(then.results), "the second branch gives")
        return types_of(then.results)

    def bindings(self, node: Node) -> Sequence[Binding]:
        return [Binding(branch, node.inputs[1:], node.outputs) for branch in node.regions]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        return host.run(node.regions[0 if inputs[0] else 1], inputs[1:])

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        _require_repeatable(node)
        condition, *arguments = node.inputs
        operands, count = [*arguments, *zeros_for_none(grads, node.outputs)], len(arguments)

        def backward(branch: Graph) -> Graph:
            return build_region(
                branch.name, operands, lambda p: pull_back(branch, p[:count], p[count:])
            )

        branches = [backward(branch) for branch in node.regions]
        return [None, *self.emit(condition, *operands, regions=branches)]


@register_op("while")
class While(RegionOp):
    """While the first region gives true, the second replaces the first `carried` operands."""

    carried: int
    region_count = 2
    op_kind = Kind.CONTROL

    def infer(self, inputs: Sequence[TensorType], test: Graph, body: Graph) -> Sequence[TensorType]:
        require(0 <= self.carried <= len(inputs), "carries more values than it has")
        require_types(test.params, inputs, "the test takes")
        require_types(body.params, inputs, "the body takes")
        require_types(test.results, [FLAG], "the test gives")
        require_types(body.results, inputs[: self.carried], "the body gives")
        return inputs[: self.carried]

    def bindings(self, node: Node) -> Sequence[Binding]:
        test, body = node.regions
        return [Binding(test, node.inputs), Binding(body, node.inputs, node.outputs, repeats=True)]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        test, body = node.regions
        values = list(inputs)
        while host.run(test, values)[0]:
            values[: self.carried] = host.run(body, values)
        return values[: self.carried]

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        """Run the loop again, recording each iteration's start, then unwind the record."""
        _require_repeatable(node)
        count, body = self.carried, node.regions[1]
        fixed = node.inputs[count:]
        totals = [*zeros_for_none(grads, node.outputs), *(full(x.type, 0) for x in fixed)]

        def unwind(params: list[Value]) -> list[Value]:
            sums, constants = params[1 : 1 + len(totals)], params[1 + len(totals) :]
            tape, *start = TapePop(tuple(types_of(node.outputs))).emit(params[0])
            pulled = pull_back(body, [*start, *constants], sums[:count])
            pairs = zip(sums[count:], pulled[count:], strict=True)
            return [tape, *pulled[:count], *(a + b if a.dtype.is_inexact else a for a, b in pairs)]

        operands = [self._record(node), *totals, *fixed]
        regions = [
            build_region("test", operands, lambda params: [params[0] > 0]),
            build_region("body", operands, unwind),
        ]
        return While(1 + len(totals)).emit(*operands, regions=regions)[1:]

    def _record(self, node: Node) -> Value:
        test, body = node.regions

        def step(params: list[Value]) -> list[Value]:
            return [TapePush()(*params[: 1 + self.carried]), *inline(body, params[1:])]

        operands = [constant(0, TAPE.dtype), *node.inputs]
        regions = [
            build_region("test", operands, lambda params: inline(test, params[1:])),
            build_region("body", operands, step),
        ]
        return While(1 + self.carried).emit(*operands, regions=regions)[0]
