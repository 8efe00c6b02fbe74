"""Matrix products and 1x1 convolutions as calls of cuBLAS.

The index algebra shows whether an operand already lies in memory as a batch of matrices: its offset
is then linear in the three coordinates. Any other is staged as one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gradloom.compiler.codegen.cuda.blas_epilogue import epilogue_of
from gradloom.compiler.codegen.cuda.block_reduce import ENOUGH_BLOCKS
from gradloom.compiler.codegen.cuda.cover import lanes_to_copy
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.library_steps import Gemm, Matrices
from gradloom.compiler.codegen.cuda.staging import Coordinate, as_operand, finish, sums_for
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Operand, Place, Result
from gradloom.compiler.codegen.regions.arithmetic import cast
from gradloom.compiler.codegen.regions.correlation import Correlation, SpatialAxis, TensorView
from gradloom.compiler.codegen.regions.elements import Elements, broadcast_position, offset_of
from gradloom.compiler.ir import Value, dims
from gradloom.compiler.ir.types import same_memory
from gradloom.compiler.ops.elementwise import unwidened

_MOST_INT = 2**31 - 1
_TILE, _SHORTEST_SHARE = 128, 256


@dataclass(frozen=True)
class _Batch:
    """A tensor seen as matrices."""

    value: Value
    shape: tuple[int, int, int]
    at: Callable[[Index, Index, Index], Position]

    def transposed(self) -> "_Batch":
        count, rows, columns = self.shape
        return _Batch(self.value, (count, columns, rows), lambda g, i, j: self.at(g, j, i))

    def lying(self, place: Place, offset: Callable[[Position], Index]) -> Matrices | None:
        """How cuBLAS is to read them where they are, if it can."""
        atoms = [Coordinate(extent) for extent in self.shape]
        linear = offset(self.at(*(x.index for x in atoms)))
        factors = linear.coefficients()
        batch, down, across = (factors.get(atom, 0) for atom in atoms)
        if set(factors) - {None, *atoms} or batch < 0:
            return None
        _, rows, columns = self.shape
        ways = (False, rows, down, columns, across), (True, columns, across, rows, down)
        for transposed, length, step, count, pitch in ways:
            leading = pitch if count != 1 else length
            if (step == 1 or length == 1) and length <= leading <= _MOST_INT:
                return Matrices(place, factors[None], transposed, leading, batch)
        return None

    def dense_in(self, place: Place) -> Matrices | None:
        return self.lying(place, lambda at: offset_of(self.value, at))


def _batches(problem: Correlation) -> tuple[_Batch, _Batch, _Batch]:
    """a, b and c."""

    def images(tensor: TensorView, width: int) -> _Batch:
        shape = problem.groups, problem.images, width
        return _Batch(tensor.value, shape, lambda g, n, c: tensor.at(g, n, ZERO, ZERO, c))

    source, result = (
        images(problem.source, problem.channels),
        images(problem.result, problem.columns),
    )
    shape, at = (problem.groups, problem.channels, problem.columns), problem.weights.at
    weights = _Batch(problem.weights.value, shape, lambda g, c, n: at(g, ZERO, ZERO, c, n))
    return (
        (source.transposed(), result, weights)
        if problem.locate_weight
        else (source, weights, result)
    )


def is_product(problem: Correlation) -> bool:
    extents = problem.groups, problem.images, problem.channels, problem.columns
    has_one_tap = problem.y == problem.x == SpatialAxis()
    return has_one_tap and problem.dtype.is_float and not any(n > _MOST_INT for n in extents)


def by_blas(draft: Draft, problem: Correlation, shares: int = 1) -> bool:
    """Generate the kernel, if the problem is a product that cuBLAS can take."""
    if not is_product(problem) or not (batches := _oriented(problem)):
        return False
    a, b, c = batches
    sums = sums_for(draft, c.value, shares)
    gemm = _gemm(draft, a, b, c, sums.place)
    draft.kernel.steps.append(_in_shares(gemm, shares) if shares > 1 else gemm)
    finish(draft, sums)
    return True


def by_blas_with_epilogue(draft: Draft, problem: Correlation) -> bool:
    """If cuBLASLt can also do the ops that follow, which spares a pass over the result."""
    if problem.groups != 1 or not (batches := _oriented(problem)):
        return False
    a, b, c = batches
    ending = epilogue_of(draft.body, c.value, a.value.dtype)
    if not ending or not same_memory(c.value.shape, c.value.layout, ending.value.layout):
        return False
    c, has_terms = replace(c, value=ending.value), a.value.type.size != 0
    addend = _addend(draft, c, ending.addend) if ending.addend else None
    bias = _bias(draft, c, ending.bias) if ending.bias else None
    if not has_terms or (ending.addend and not addend) or (ending.bias and not bias):
        return False
    sums = sums_for(draft, c.value)
    gemm = _gemm(draft, a, b, c, sums.place)
    draft.kernel.steps.append(replace(gemm, addend=addend, bias=bias))
    finish(draft, sums)
    return True


def _oriented(problem: Correlation) -> tuple[_Batch, _Batch, _Batch] | None:
    """a, b and c as cuBLAS is to see them, unless c does not lie as matrices."""
    a, b, c = _batches(problem)
    if not (target := c.dense_in(Result(0))):
        return None
    if target.transposed:
        # cuBLAS writes no transpose, but c' = b' a'.
        a, b, c = b.transposed(), a.transposed(), c.transposed()
    if narrow := unwidened([a.value, b.value]):
        a, b = replace(a, value=narrow[0]), replace(b, value=narrow[1])
    return a, b, c


def _gemm(draft: Draft, a: _Batch, b: _Batch, c: _Batch, place: Place) -> Gemm:
    (count, m, n), dtype, target = c.shape, a.value.dtype, c.dense_in(place)
    assert target and not target.transposed
    factors = _in_memory(draft, a), _in_memory(draft, b)
    return Gemm(dtype, m, n, a.shape[2], count, *factors, target, c.value.dtype is not dtype)


def _addend(draft: Draft, c: _Batch, value: Value) -> Matrices | None:
    """Where it lies, if that is as `c` does."""
    is_alike = value.dtype is c.value.dtype and value.node is None
    if not is_alike or not same_memory(value.shape, value.layout, c.value.layout):
        return None
    return c.dense_in(Operand(draft.body.params.index(value)))


def _bias(draft: Draft, c: _Batch, value: Value) -> Place | None:
    """Where it lies in the type of `c`, if it has one element for each row."""

    def position(row: Index, column: Index) -> Position:
        return broadcast_position(c.at(ZERO, row, column), value)

    row, column = (Coordinate(extent).index for extent in c.shape[1:])
    if value.type.size != c.shape[1] or offset_of(value, position(row, column)) != row:
        return None
    if value.node is None and value.dtype is c.value.dtype:
        return Operand(draft.body.params.index(value))
    place = draft.workspace(c.value.dtype, c.shape[1])
    for k, number in draft.each("stage", c.shape[1]):
        element = Elements(k, draft.body).read(value, position(number, ZERO))
        Memory.at(k, place, c.value.dtype).store(number, cast(element, c.value.dtype))
    return place


def by_blas_in_shares(draft: Draft, problem: Correlation) -> bool:
    """A filter's gradient has few tiles and a long sum, which cuBLAS may give too few blocks."""
    is_long_sum = problem.locate_weight and problem.groups == 1 and not problem.has_symbols
    if not is_long_sum or problem.dtype.is_narrow_float:
        return False
    tiles = dims.ceil_div(problem.channels, _TILE) * dims.ceil_div(problem.columns, _TILE)
    most = min(ENOUGH_BLOCKS // tiles, problem.images // _SHORTEST_SHARE)
    shares = max((n for n in range(1, most + 1) if problem.images % n == 0), default=1)
    return shares > 1 and by_blas(draft, problem, shares)


def _in_shares(gemm: Gemm, shares: int) -> Gemm:
    """A batch of products, each of which sums a part of the terms into a slot of its own."""
    a, b, k = gemm.a, gemm.b, gemm.k // shares
    a = replace(a, batch_stride=k * (1 if a.transposed else a.leading))
    b = replace(b, batch_stride=k * (b.leading if b.transposed else 1))
    c = replace(gemm.c, batch_stride=gemm.m * gemm.n)
    return replace(gemm, k=k, batch=shares, a=a, b=b, c=c)


def _in_memory(draft: Draft, batch: _Batch) -> Matrices:
    stored = as_operand(draft.body, batch.value)
    if matrices := stored and batch.lying(stored.place, stored.offset):
        return matrices
    transposed = _rows_are_runs(batch)
    runs = batch if transposed else batch.transposed()
    count, outer, length = runs.shape
    place = draft.workspace(batch.value.dtype, count * outer * length)
    lanes = lanes_to_copy(batch.value.dtype, length)
    for k, number in draft.each("stage", count * outer * length, lanes):
        at = (
            unflatten(number, runs.shape)
            if count != 1
            else (ZERO, *unflatten(number, runs.shape[1:]))
        )
        element = Elements(k, draft.body).read(batch.value, runs.at(*at))
        Memory.at(k, place, element.dtype).store(number, element)
    return Matrices(place, 0, transposed, length, outer * length)


def _rows_are_runs(batch: _Batch) -> bool:
    """Whether neighbours within a row are nearer in memory than those within a column."""
    origin, down, across = (
        dims.hint(
            offset_of(batch.value, batch.at(ZERO, Index.of(i), Index.of(j))).coefficients()[None]
        )
        for i, j in ((0, 0), (1, 0), (0, 1))
    )
    return abs(across - origin) <= abs(down - origin)
