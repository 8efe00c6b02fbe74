"""Reductions along rows and the ops around them, such as a layer norm, in one launch.

A team of threads has a row. Each keeps its share in registers, since the code for it is written
out. Only a row that is too long for that, or of a symbolic length, is read again for each sum.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import (
    ENOUGH_BLOCKS,
    Reduction,
    Total,
    power_of_two,
    typical,
)
from gradloom.compiler.codegen.cuda.cover import lanes_to_copy, most_lanes
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import BLOCK, WARP, GridBuilder
from gradloom.compiler.codegen.cuda.teamwork import SharedTurns, across_lanes, across_warp
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Guards, Index, Position, ceil_div, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Place
from gradloom.compiler.codegen.loops.loop_builder import Register
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import Graph, Value
from gradloom.compiler.ir.dims import content, is_symbolic
from gradloom.compiler.ops.row_space import LONGEST_HELD, Role, RowSpace

_SHARE = 16
"""The elements of a row for each thread, unless a warp needs fewer."""
_Stored = tuple[Value, Place]


class _RowPiece(NamedTuple):
    """One of a thread's vectors. If it does not exist, it repeats the row's last."""

    elements: Elements
    column: Index
    exists: Guards


def _op(total: Value) -> ops.Reduce:
    assert isinstance(total.op, ops.Reduce)
    return total.op


def _operand(total: Value) -> Value:
    assert total.node
    return total.node.inputs[0]


def _rounds(body: Graph, space: RowSpace) -> list[list[Value]]:
    """The sums along rows. Those of one round need only those of earlier ones."""
    depth = dict.fromkeys(body.params, 0)
    rounds: dict[int, list[Value]] = {}
    for node in body.nodes:
        level = max((depth[x] for x in node.inputs), default=0)
        if isinstance(node.op, ops.Reduce) and space.role(node.output) is Role.ROW:
            level += 1
            rounds.setdefault(level, []).append(node.output)
        depth.update(dict.fromkeys(node.outputs, level))
    return [rounds[level] for level in sorted(rounds)]


def _lanes(draft: Draft, space: RowSpace, domain: Value) -> int:
    """Fewer than would fit in an access, if a warp then covers the row evenly."""
    lanes = math.gcd(content(space.length), most_lanes(draft.body, domain))
    return 4 if lanes > 4 and typical(space.length) % (lanes * WARP) else lanes


def _reduce_slots(draft: Draft, stored: Sequence[_Stored], count: int, length: int) -> list[Place]:
    """Add a launch that finishes the sums of columns. Gives where each is to leave its slots."""
    places: list[Place] = [draft.workspace(value.dtype, count * length) for value, _ in stored]
    totals = [Total(_op(x), x.dtype, place, lambda column: column) for x, place in stored]

    def terms(k: GridBuilder, slot: Index, column: Index) -> list[Expr]:
        pairs = zip(places, totals, strict=True)
        slots = (Memory.at(k, place, total.dtype, constant=True) for place, total in pairs)
        return [memory.load(slot * length + column) for memory in slots]

    lanes = min(lanes_to_copy(total.dtype, length) for total in totals)
    Reduction.of(count, length, lanes).generate(draft, "reduce", totals, terms)
    return places


class RowKernel:
    def __init__(self, draft: Draft, space: RowSpace) -> None:
        self._draft, self._space = draft, space
        self._rounds = _rounds(draft.body, space)
        self._stored: dict[Role | None, list[_Stored]] = {role: [] for role in Role}
        for value, place in draft.results:
            self._stored[space.role(value)].append((value, place))
        self._lanes = _lanes(draft, space, _operand(self._rounds[0][0]))
        self._vectors, length = space.length // self._lanes, typical(space.length)
        self._is_held = not is_symbolic(space.length) and length <= LONGEST_HELD
        fewest = min(power_of_two(ceil_div(length, self._lanes)), WARP)
        self._team = max(fewest, power_of_two(ceil_div(min(length, LONGEST_HELD), _SHARE)))
        self._teams = max(BLOCK // self._team, 1)

    def generate(self) -> None:
        count, teams, totals = self._space.count, self._teams, self._stored[Role.COLUMN]
        blocks = ceil_div(count, teams)
        if totals:
            blocks = max(min(ceil_div(typical(count), teams), ENOUGH_BLOCKS), 1)
        k = self._k = self._draft.launch("rows", blocks, teams * self._team, self._lanes)
        self._member, self._own_team = k.thread % self._team, k.thread // self._team
        if not totals:
            self._visit(k.task * teams + self._own_team, [])
            return
        turns = range(ceil_div(self._vectors, self._team))
        sums = [[self._start(total) for _ in turns] for total, _ in totals]
        stride = k.argument(blocks)
        left = k.argument(ceil_div(count, teams) + blocks - 1) - k.task
        for turn in k.range(0, k.divmod(left, stride)[0]):
            self._visit((k.product(turn, stride) + k.task) * teams + self._own_team, sums)
        self._sum_columns(sums, blocks)

    def _start(self, total: Value) -> Register:
        identity = _op(total).identity(total.dtype)
        return self._k.variable(self._k.constant(identity, total.dtype, self._lanes))

    def _visit(self, row: Index, column_sums: Sequence[Sequence[Register]]) -> None:
        """A team without a row repeats the last, since shuffles and barriers need all threads."""
        k = self._k
        last = k.argument(self._space.count) - 1
        self._exists: Guards = (last - row,) if self._teams > 1 else ()
        self._row = k.min(row, last) if self._teams > 1 else row
        self._given: dict[Value, Expr] = {}
        self._whole = Elements(k, self._draft.body, self._given)
        for totals in self._rounds:
            sums = [self._start(total) for total in totals]
            for piece in self._pieces():
                for total, so_far in zip(totals, sums, strict=True):
                    self._add(so_far, total, piece, piece.exists)
            for total, so_far in zip(totals, sums, strict=True):
                self._given[total] = self._across_team(total, so_far.get())
        # All is computed before anything is stored, since a result may share an operand's buffer.
        for_rows = self._computed(Role.ROW, self._whole, None)
        for number, piece in enumerate(self._pieces()):
            for (total, _), own in zip(self._stored[Role.COLUMN], column_sums, strict=True):
                self._add(own[number], total, piece, self._exists + piece.exists)
            self._store(self._computed(Role.ELEMENT, piece.elements, piece.column), piece.exists)
        self._store(for_rows, (-self._member,))

    def _pieces(self) -> Iterator[_RowPiece]:
        k, vectors = self._k, self._vectors
        if not self._is_held:
            for number in k.range(self._member, Index.of(vectors), self._team):
                yield _RowPiece(Elements(k, self._draft.body, self._given), k.vector(number), ())
            return
        for first in range(0, vectors, self._team):
            number = self._member + first
            yield _RowPiece(
                self._whole, k.vector(k.min(number, vectors - 1)), (vectors - 1 - number,)
            )

    def _at(self, value: Value, column: Index | None) -> Position:
        """`column` is None for a value that has an element for each row."""
        shape = value.shape if column is None else value.shape[:-1]
        leading = unflatten(self._row, shape) if shape else ()
        return (*leading, *(() if column is None else (column,)))

    def _add(self, so_far: Register, total: Value, piece: _RowPiece, exists: Guards) -> None:
        x, op = _operand(total), _op(total)
        term = piece.elements.read(x, self._at(x, piece.column))
        term = self._k.select(self._k.holds(exists), term, op.identity(total.dtype))
        so_far.set(compute_named(op.combiner, so_far.get(), term))

    def _computed(
        self, role: Role, elements: Elements, column: Index | None
    ) -> list[tuple[Memory, Index, Expr]]:
        found = []
        for value, place in self._stored[role]:
            at, memory = self._at(value, column), Memory.at(self._k, place, value.dtype)
            found.append((memory, offset_of(value, at), elements.read(value, at)))
        return found

    def _store(self, stores: Sequence[tuple[Memory, Index, Expr]], guards: Guards) -> None:
        for _ in self._k.when(self._exists + guards) if stores else ():
            for memory, offset, element in stores:
                memory.store(offset, element)

    def _across_team(self, total: Value, own: Expr) -> Expr:
        """Every member gets the same bits."""
        k, warps = self._k, self._team // WARP
        combine = partial(compute_named, _op(total).combiner)
        distances = (1 << bit for bit in range(min(self._team, WARP).bit_length() - 1))
        own = across_warp(k, combine, across_lanes(k, combine, own), distances)
        if warps <= 1:
            return own
        shared = k.shared(own.dtype, self._teams * warps)
        for _ in k.when((-(k.thread % WARP),)):
            shared.store(k.thread // WARP, own)
        k.barrier()
        own = reduce(combine, [shared.load(self._own_team * warps + n) for n in range(warps)])
        if self._stored[Role.COLUMN]:
            k.barrier()  # The next row will use the array again.
        return own

    def _sum_columns(self, sums: Sequence[Sequence[Register]], blocks: int) -> None:
        """Each block leaves its sums in a slot, and a second launch reduces the slots."""
        k, length, stored = self._k, self._space.length, self._stored[Role.COLUMN]
        slots = _reduce_slots(self._draft, stored, blocks, length)
        turns = SharedTurns(k)
        for (total, _), slot, own in zip(stored, slots, sums, strict=True):
            combine = partial(compute_named, _op(total).combiner)
            for piece, so_far in zip(self._pieces(), own, strict=True):
                finish = turns.across_block(combine, so_far.get(), self._teams, self._team)
                for _ in k.when((*piece.exists, -self._own_team)):
                    Memory.at(k, slot, total.dtype).store(k.task * length + piece.column, finish())
