"""Attention and its gradients, by cuDNN, or by slow kernels that serve if it refuses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.cuda.library_steps import OPERAND_ALIGNMENT, Attend, Strided
from gradloom.compiler.codegen.cuda.staging import Stored, as_operand
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Index,
    Position,
    flatten,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.arithmetic import cast, compute_named
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node, Value

_TILE = 128
_RUN = 8
"""Features that a thread makes."""


def attend(draft: Draft, node: Node, op: ops.Attending) -> None:
    places = dict(draft.results)
    tensors = [_in_memory(draft, x) for x in node.inputs]
    for value in node.outputs:
        place = places.get(value) or draft.workspace(value.dtype, value.type.size)
        tensors.append(Stored(value, place, partial(offset_of, value)))
    plainly = _forward if isinstance(op, ops.Attention) else _backward
    draft.choose(
        {
            "cuDNN": lambda part: _by_cudnn(part, op, tensors),
            "the plain kernels": lambda part: plainly(_Heads(part, op, *tensors[:3]), *tensors[3:]),
        }
    )


def _strided(stored: Stored) -> Strided | None:
    """How cuDNN is to read it where it is, if it can."""
    if not (lying := stored.linear()):
        return None
    (start, strides), value = lying, stored.value
    moving = [step for step, n in zip(strides[:3], value.shape, strict=False) if n != 1]
    unit = OPERAND_ALIGNMENT // value.dtype.itemsize
    is_aligned = all(step > 0 and step % unit == 0 for step in moving) and start % unit == 0
    if value.shape[3] != 1 and not (strides[3] == 1 and is_aligned):
        return None
    # An axis of one element has no stride, but cuDNN wants one that would do.
    filled = (step or value.type.size for step in strides[:3])
    return Strided(stored.place, start, value.dtype, value.shape, (*filled, 1))


def _in_memory(draft: Draft, value: Value) -> Stored:
    if (stored := as_operand(draft.body, value)) and _strided(stored):
        return stored
    place = draft.workspace(value.dtype, value.type.size)
    for k, number in draft.each("stage", value.type.size):
        element = Elements(k, draft.body).read(value, unflatten(number, value.shape))
        Memory.at(k, place, value.dtype).store(number, element)
    return Stored(value, place, lambda at: flatten(at, value.shape))


def _by_cudnn(draft: Draft, op: ops.Attending, tensors: list[Stored]) -> bool:
    strided = tuple(filter(None, map(_strided, tensors)))
    if len(strided) < len(tensors) or not strided[0].dtype.is_narrow_float:
        return False
    room = 1 if isinstance(op, ops.Attention) else _room_for_gradients(*strided[:2])
    scratch = draft.workspace(DType.U8, room)
    draft.kernel.steps.append(Attend(strided[0].dtype, op.scale, op.is_causal, strided, scratch))
    return True


def _room_for_gradients(query: Strided, key: Strided) -> int:
    """Bytes. To sum in a fixed order, cuDNN stores the scores' gradient in 16 bits, by tiles."""
    rows, columns = (round_up(x.shape[2], _TILE) for x in (query, key))
    sums = 4 * rows * (query.shape[3] + 2)
    return math.prod(query.shape[:2]) * (2 * rows * columns + sums)


_Weight = Callable[[GridBuilder, Position, Position], Expr]
"""Of a query and a key, each given by its batch, head and position."""


def _read(k: GridBuilder, tensor: Stored, row: Position, feature: Index = ZERO) -> Expr:
    element = tensor.read(k, (*row, feature), ())
    return cast(element, DType.F32) if element.dtype.is_narrow_float else element


def _write(k: GridBuilder, tensor: Stored, at: Position, element: Expr) -> None:
    dtype = tensor.value.dtype
    Memory.at(k, tensor.place, dtype).store(tensor.offset(at), cast(element, dtype))


@dataclass(frozen=True)
class _Heads:
    draft: Draft
    op: ops.Attending
    query: Stored
    key: Stored
    value: Stored

    @property
    def wide(self) -> DType:
        dtype = self.query.value.dtype
        return DType.F32 if dtype.is_narrow_float else dtype

    def dot(self, k: GridBuilder, a: Stored, row: Position, b: Stored, other: Position) -> Expr:
        total = k.variable(k.constant(0, self.wide))
        for feature in k.range(0, a.value.shape[3]):
            total.set(total.get() + _read(k, a, row, feature) * _read(k, b, other, feature))
        return total.get()

    def score(self, k: GridBuilder, query: Position, key: Position) -> Expr:
        return self.dot(k, self.query, query, self.key, key) * self.op.scale

    def share(self, log_sums: Stored, k: GridBuilder, query: Position, key: Position) -> Expr:
        return compute_named("exp", self.score(k, query, key) - _read(k, log_sums, query))

    def partners(self, k: GridBuilder, row: Position, of_a_key: bool) -> Iterator[Position]:
        """The keys that a query sees, or the queries that see a key."""
        count = (self.query if of_a_key else self.key).value.shape[2]
        span: tuple[Index | int, Index | int] = 0, count
        if self.op.is_causal:
            span = (row[2], count) if of_a_key else (0, k.min(row[2] + 1, count))
        return ((*row[:2], position) for position in k.range(*span))

    def mix(self, target: Stored, weight: _Weight, source: Stored, of_keys: bool = False) -> None:
        """Each row of the target is a weighted sum of its partners' rows in the source."""
        *rows, features = target.value.shape
        length = math.gcd(features, _RUN)
        for k, number in self.draft.each("attention", target.value.type.size // length):
            *place, run = unflatten(number, (*rows, features // length))
            row, totals = (
                tuple(place),
                [k.variable(k.constant(0, self.wide)) for _ in range(length)],
            )
            for partner in self.partners(k, row, of_keys):
                factor = weight(k, partner, row) if of_keys else weight(k, row, partner)
                for n, total in enumerate(totals):
                    total.set(total.get() + factor * _read(k, source, partner, run * length + n))
            for n, total in enumerate(totals):
                _write(k, target, (*row, run * length + n), total.get())


def _forward(heads: _Heads, mixed: Stored, log_sums: Stored) -> bool:
    for k, number in heads.draft.each("attention", log_sums.value.type.size):
        row = unflatten(number, log_sums.value.shape[:3])
        top, total = (k.variable(k.constant(x, heads.wide)) for x in (-math.inf, 0))
        for key in heads.partners(k, row, of_a_key=False):
            top.set(compute_named("maximum", top.get(), heads.score(k, row, key)))
        for key in heads.partners(k, row, of_a_key=False):
            total.set(total.get() + compute_named("exp", heads.score(k, row, key) - top.get()))
        _write(k, log_sums, (*row, ZERO), top.get() + compute_named("log", total.get()))
    heads.mix(mixed, partial(heads.share, log_sums), heads.value)
    return True


def _backward(heads: _Heads, mixed: Stored, grad: Stored, log_sums: Stored, *grads: Stored) -> bool:
    def slope(k: GridBuilder, query: Position, key: Position) -> Expr:
        by_share = heads.dot(k, grad, query, heads.value, key)
        by_share -= heads.dot(k, grad, query, mixed, query)
        return heads.share(log_sums, k, query, key) * by_share * heads.op.scale

    heads.mix(grads[0], slope, heads.key)
    heads.mix(grads[1], slope, heads.query, of_keys=True)
    heads.mix(grads[2], partial(heads.share, log_sums), grad, of_keys=True)
    return True
