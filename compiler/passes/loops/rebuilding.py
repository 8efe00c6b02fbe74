"""Emits a scan again, with other operands or results."""

from collections.abc import Mapping, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Node, Value
from gradloom.compiler.passes.dce import copy_needed


def rebuilt(
    node: Node,
    carried: Sequence[Value],
    stacked: Sequence[Value],
    invariant: Mapping[Value, Value] | None = None,
    sequences: Mapping[Value, Value] | None = None,
) -> list[Value]:
    """The results of a scan that carries and stacks these values of the body.

    It does not compute those for which an invariant or a sequence from outside is given.
    """
    op, body = node.op, node.regions[0]
    assert isinstance(op, ops.Scan)
    starts, fixed, rows = op.split(list(zip(body.params, node.inputs, strict=True)))
    given = {**dict(rows), **(sequences or {})}

    def step(values: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        known = {x: _inside(outer) for x, outer in (*fixed, *(invariant or {}).items())}
        known.update(zip([*dict(starts), *given], [*values, *slices], strict=True))
        results = copy_needed(body.nodes, known, [*carried, *stacked])
        return results[: op.carried], results[op.carried :]

    finals, stacks = ops.scan(
        step, node.inputs[: op.carried], [*given.values()], length=op.length, reverse=op.reverse
    )
    return [*finals, *stacks]


def is_number(value: Value) -> bool:
    return isinstance(value.op, ops.Constant) and value.type.size == 1


def _inside(outer: Value) -> Value:
    """A number is copied into the body, where rewrites and kernels can see it."""
    return outer.op() if outer.op and is_number(outer) else outer
