"""Ops with regions, other than loops and branches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import (
    Array,
    Binding,
    Gradients,
    Graph,
    Host,
    Kind,
    Node,
    Op,
    TensorType,
    Value,
    build_region,
    inline,
    register_op,
)
from gradloom.compiler.ops.shape import full
from gradloom.compiler.ops.type_rules import require


def types_of(values: Sequence[Value]) -> list[TensorType]:
    return [value.type for value in values]


def require_types(values: Sequence[Value], types: Sequence[TensorType], what: str) -> None:
    if types_of(values) != list(types):
        found, wanted = (", ".join(map(str, side)) for side in (types_of(values), types))
        require(False, f"{what} ({found}), not ({wanted})")


def zeros_for_none(grads: Gradients, like: Sequence[Value]) -> list[Value]:
    return [grad or full(value.type, 0) for grad, value in zip(grads, like, strict=True)]


@dataclass(frozen=True)
class RegionOp(Op):
    """`infer` takes the operand types as one list, then each region."""

    region_count: ClassVar[int] = 1

    def result_types(
        self, inputs: Sequence[TensorType], regions: Sequence[Graph] = ()
    ) -> Sequence[TensorType]:
        count = self.region_count
        require(len(regions) == count, f"takes {count} region{'s' * (count != 1)}")
        types: Any = self.infer(inputs, *regions)
        return list(types)

    def bindings(self, node: Node) -> Sequence[Binding]:
        body = node.regions[0]
        return [Binding(body, node.inputs[: len(body.params)], node.outputs[: len(body.results)])]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        return host.run(node.regions[0], inputs)


@register_op("fused")
class Fused(RegionOp):
    """A region that becomes one kernel."""

    op_kind = Kind.KERNEL

    def infer(self, inputs: Sequence[TensorType], body: Graph) -> list[TensorType]:
        require_types(body.params, inputs, "the region takes")
        return types_of(body.results)

    def overwritten(self, node: Node) -> Value | None:
        """An op that overwrites is the last in its kernel, and its operands are stored."""
        body = node.regions[0]
        inner = body.nodes[-1].overwritten if body.nodes else None
        return inner and node.inputs[body.params.index(inner)]


@register_op("grad")
class Grad(RegionOp):
    """A request for gradients, which the autodiff pass expands.

    The operands are the region's arguments, then a seed for each of its first results. The results
    are the region's, then the gradient of each parameter numbered in `wrt`.
    """

    wrt: tuple[int, ...]
    op_kind = Kind.MARK

    def infer(self, inputs: Sequence[TensorType], body: Graph) -> list[TensorType]:
        arguments, seeds = inputs[: len(body.params)], inputs[len(body.params) :]
        require_types(body.params, arguments, "the region takes")
        require_types(body.results[: len(seeds)], seeds, "the seeds must match the results")
        require(all(0 <= n < len(arguments) for n in self.wrt), "wrt names no parameter")
        return [*types_of(body.results), *(arguments[n] for n in self.wrt)]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        raise UnsupportedError("a grad op runs only after the autodiff pass has expanded it")


def pull_back(body: Graph, arguments: Sequence[Value], seeds: Sequence[Value]) -> list[Value]:
    """The gradient of each of a region's arguments, given that of each result."""
    request = Grad(tuple(range(len(arguments))))
    return request.emit(*arguments, *seeds, regions=[body.clone()])[len(body.results) :]


def push_forward(body: Graph, arguments: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
    """How each of a region's results changes, given how its first arguments do.

    The gradients are linear in the seeds, so their own gradient by the seeds is the transpose.
    """
    count, request = len(body.results), Grad(tuple(range(len(tangents))))
    operands = [*(full(result.type, 0) for result in body.results), *arguments]
    linear = build_region(
        "pulled",
        operands,
        lambda p: request.emit(*p[count:], *p[:count], regions=[body.clone()])[count:],
    )
    return Grad(tuple(range(count))).emit(*operands, *tangents, regions=[linear])[len(tangents) :]


@register_op("custom_gradient")
class CustomGradient(RegionOp):
    """Runs its first region, and takes its gradient from the second.

    That one maps the arguments, the results and the results' gradients to the arguments' gradients.
    """

    region_count = 2
    op_kind = Kind.MARK

    def infer(self, inputs: Sequence[TensorType], forward: Graph, backward: Graph) -> Any:
        results = types_of(forward.results)
        require_types(forward.params, inputs, "the forward region takes")
        require_types(backward.params, [*inputs, *results, *results], "the backward region takes")
        require_types(backward.results, inputs, "the backward region gives")
        return results

    def bindings(self, node: Node) -> Sequence[Binding]:
        backward = Binding(node.regions[1], [*node.inputs, *node.outputs])
        return [*super().bindings(node), backward]

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        seeds = zeros_for_none(grads, node.outputs)
        return inline(node.regions[1], [*node.inputs, *node.outputs, *seeds])
