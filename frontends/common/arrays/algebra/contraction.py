"""Sums of products over named axes, each computed as a batched matrix product."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_value


def _arranged(x: Value, names: Sequence[str], wanted: Sequence[str]) -> Value:
    """Sum over the axes that are not wanted, and put the others in order."""
    dropped = [axis for axis, name in enumerate(names) if name not in wanted]
    kept = [name for name in names if name in wanted]
    return ops.transpose(ops.reduce_sum(x, dropped), [kept.index(name) for name in wanted])


def _contract(
    a: Value, left: Sequence[str], b: Value, right: Sequence[str], result: Sequence[str]
) -> Value:
    extents = dict(zip([*left, *right], a.shape + b.shape, strict=True))
    batch = [n for n in left if n in right and n in result]
    inner = [n for n in left if n in right and n not in result]
    rows = [n for n in left if n not in right and n in result]
    columns = [n for n in right if n not in left and n in result]

    def grouped(x: Value, names: Sequence[str], *groups: list[str]) -> Value:
        x = _arranged(x, names, [name for group in groups for name in group])
        return ops.reshape(x, [math.prod(extents[name] for name in group) for group in groups])

    product = numeric.matmul(
        grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns)
    )
    names = batch + rows + columns
    return _arranged(ops.reshape(product, [extents[name] for name in names]), names, result)


def over_axes(
    a: Value, b: Value, summed: tuple[Sequence[int], Sequence[int]], batch_rank: int = 0
) -> Value:
    """Sums over pairs of axes. The batch axes lead both operands, and then the result."""
    first, second = (
        [*range(batch_rank), *(numeric.axis_of(axis, x.rank) for axis in axes)]
        for x, axes in zip((a, b), summed, strict=True)
    )
    is_distinct = all(len({*axes}) == len(axes) <= x.rank for x, axes in ((a, first), (b, second)))
    if not is_distinct or [a.shape[n] for n in first] != [b.shape[n] for n in second]:
        raise bad_value(f"axes {first} of {a.type} cannot be paired with axes {second} of {b.type}")
    left = [f"s{first.index(n)}" if n in first else f"a{n}" for n in range(a.rank)]
    right = [f"s{second.index(n)}" if n in second else f"b{n}" for n in range(b.rank)]
    kept = left[:batch_rank] + [name for name in left + right if name[0] != "s"]
    a, b = numeric.numbers(a, b)
    return _contract(a, left, b, right, kept)


def _plan(equation: str, operands: Sequence[Value]) -> Any:
    # Imported here, so that a script without einsum does not wait for it.
    import opt_einsum

    shapes = (tuple(map(dims.hint, x.shape)) for x in operands)
    try:
        return opt_einsum.contract_path(equation, *shapes, shapes=True)[1]
    except (ValueError, IndexError) as error:
        types = ", ".join(str(x.type) for x in operands)
        raise bad_value(f"'{equation}' does not fit {types}: {error}") from None


def _distinct(term: str) -> str:
    return "".join(dict.fromkeys(term))


def _on_diagonals(x: Value, term: str) -> Value:
    """With one axis for each name, in the order in which the names first occur."""
    names = _distinct(term)
    if names == term:
        return x
    flat = numeric.as_value(0, DType.I64)
    for name, extent in zip(term, x.shape, strict=True):
        if extent != x.shape[term.index(name)]:
            raise bad_value(f"the axes of {x.type} that '{term}' names alike differ in length")
        flat = flat * extent + ops.positions(extent, names.index(name), len(names), flat.dtype)
    return ops.Gather()(numeric.flat(x), flat)


@numeric.in_float32
def einsum(equation: str, *operands: Value) -> Value:
    plan = _plan(equation, operands)
    terms = plan.input_subscripts.split(",")
    sources = [_on_diagonals(x, term) for x, term in zip(operands, terms, strict=True)]
    terms = list(map(_distinct, terms))
    extents: dict[str, int] = {}
    for x, term in zip(sources, terms, strict=True):
        for name, extent in zip(term, x.shape, strict=True):
            (extents[name],) = numeric.broadcast_shape((extents.get(name, 1),), (extent,))
    pending = [
        ops.broadcast(numeric.numbers(x)[0], [extents[name] for name in term])
        for x, term in zip(sources, terms, strict=True)
    ]
    for positions, _, step, *_ in plan.contraction_list:
        inputs, result = step.split("->")
        given = map(_distinct, inputs.split(","))
        (x, names), *others = zip(map(pending.pop, positions), given, strict=True)
        for number, (other, term) in enumerate(others, 1):
            needed = result + "".join(later for _, later in others[number:])
            kept = "".join(name for name in _distinct(names + term) if name in needed)
            x, names = _contract(x, names, other, term, kept), kept
        pending.append(_arranged(x, names, result))
    return pending[0]


def letter(number: int) -> str:
    """A name for an axis in an equation. Names sort as their numbers do."""
    return chr(ord("Ā") + number)


def matrix_chain(*factors: Value) -> Value:
    """The product, in a cheap order. The first and the last factor may be vectors."""
    ranks = [x.rank for x in factors]
    if len(ranks) < 2 or {*ranks} - {1, 2} or 1 in ranks[1:-1]:
        raise bad_value(f"a chain needs two or more matrices, not tensors of ranks {ranks}")
    terms = [letter(n) + letter(n + 1) for n in range(len(factors))]
    terms[0], terms[-1] = terms[0][2 - factors[0].rank :], terms[-1][: factors[-1].rank]
    for before, after in itertools.pairwise(factors):
        if before.shape[-1:] != after.shape[:1]:
            raise bad_value(f"{before.type} cannot be multiplied by {after.type}")
    return einsum(",".join(terms), *factors)
