"""Puts `shard` marks around a primitive that has a strategy. The partition pass checks them."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_letters
from typing import Any, TypeVar

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import at_script, bad_usage, unsupported
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_tensor
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core.parallel_context import auto_parallel_context

_ELEMENTWISE = """ACos Abs Acosh Add AddV2 Addcdiv Addcmul Asin Asinh Atan Atan2 Atanh BitwiseAnd
    BitwiseOr BitwiseXor Cast Ceil Cos Cosh Div DivNoNan Dropout Elu Equal Erf Erfc Exp Expm1
    FastGeLU FastGelu Floor FloorDiv FloorMod GeLU Greater GreaterEqual HSigmoid HSwish Identity Inv
    IsFinite IsInf IsNan Lerp Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr
    LogicalXor MaskedFill Maximum Minimum Mish Mod Mul Neg NotEqual OnesLike Pow ReLU ReLU6 RealDiv
    Reciprocal Rint Round Rsqrt SeLU Select SiLU Sigmoid Sign Sin Sinh Softmax Softplus Softsign
    Sqrt Square SquaredDifference Sub Tan Tanh TensorAdd Trunc TruncateDiv TruncateMod Xlogy
    ZerosLike"""
_REDUCTIONS = "ReduceAll ReduceAny ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"

_Result = TypeVar("_Result")
Axes = tuple[list[str], str]
"""A letter for each axis of each tensor operand, and of the result."""


def strategy_of(primitive: Any) -> Any:
    """None unless it has one and the running trace is to be spread over ranks."""
    frame = current_frame()
    if not (frame and frame.trace.is_spread):
        return None
    return vars(primitive).get("strategy")


def sharded(primitive: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Apply a function that does the primitive's work."""
    strategy = strategy_of(primitive)
    return function(*args) if strategy is None else _marking(primitive, strategy, function, args)


def sharded_lookup(
    layer: Any, function: Callable[..., _Result], table: Any, indices: Any
) -> _Result:
    """For an EmbeddingLookup, whose `slice_mode` stands in for a strategy."""
    frame, mode = current_frame(), layer.slice_mode
    if not (frame and frame.trace.is_spread and is_tensor(indices)):
        return function(table, indices)
    strategy = strategy_of(layer.embeddinglookup) or strategy_of(layer.gatherv2)
    if strategy is None and mode == "batch_slice":
        return function(table, indices)
    if strategy is None:
        ranks = auto_parallel_context().get("device_num")
        tables = {"table_row_slice": (ranks, 1), "table_column_slice": (1, ranks)}
        if mode not in tables:
            raise unsupported(f"EmbeddingLookup with slice_mode={mode!r}")
        strategy = tables[mode], (1,) * indices.ndim
    rows: _Result = _marking(layer.embeddinglookup, strategy, function, (table, indices))
    return rows


def _marking(
    primitive: Any, strategy: Any, function: Callable[..., Any], args: Sequence[Any]
) -> Any:
    name = primitive.name
    if name not in _RULES:
        notice(at_script(f"{name} is split by batch, whatever its strategy"))
        return function(*args)
    if not (axes := _RULES[name](primitive, args)):
        return function(*args)
    operands, result = axes
    places = [n for n, x in enumerate(args) if is_tensor(x)][: len(operands)]
    cuts, text = _cuts(name, strategy, args), f"{','.join(operands)}->{result}"
    if name == "BatchMatMul" and args[1].ndim == 2 and cuts and max(cuts[0][1:-1], default=1) > 1:
        function = _matrix_by_matrix(function)

    def marked(tensor: BaseTensor, number: int) -> Any:
        marked = tensor._wrap(ops.Shard(name, text, cuts, number)(tensor._read()))
        marked._unmarked = tensor
        return marked

    given = function(
        *(marked(x, places.index(n)) if n in places else x for n, x in enumerate(args))
    )
    if isinstance(given, tuple):
        return tuple(marked(x, len(operands)) for x in given)
    return marked(given, len(operands))


def _matrix_by_matrix(product: Callable[..., Any]) -> Callable[..., Any]:
    """Else the rows of all the matrices become one axis, in which such slices are not runs."""
    return lambda a, b: product(a, b.broadcast_to((*a.shape[:-2], *b.shape)))


def _cuts(name: str, strategy: Any, args: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    """A Python number among the operands may have `()`, or nothing."""
    is_nested = isinstance(strategy, tuple | list) and all(
        isinstance(cuts, tuple | list) and all(isinstance(n, int | np.integer) for n in cuts)
        for cuts in strategy
    )
    if not is_nested:
        raise bad_usage(f"{name} cannot have the strategy {strategy!r}: it needs tuples of ints")
    numbers = [n for n, x in enumerate(args) if not is_tensor(x)]
    return tuple(tuple(map(int, x)) for n, x in enumerate(strategy) if x or n not in numbers)


def _take(letters: Iterator[str], count: int) -> str:
    return "".join(next(letters) for _ in range(count))


def _broadcasting(shapes: Sequence[tuple[int, ...]], letters: Iterator[str]) -> Axes:
    """An axis that is broadcast has a letter of its own."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    result, whole = _take(letters, rank), list(map(max, zip(*padded, strict=True)))

    def aligned(shape: tuple[int, ...]) -> str:
        axes = enumerate(shape, rank - len(shape))
        return "".join(result[axis] if n == whole[axis] else next(letters) for axis, n in axes)

    return list(map(aligned, shapes)), result


# A rule gives None for operands that the primitive itself will refuse.
def _elementwise(primitive: Any, args: Sequence[Any]) -> Axes | None:
    shapes = [x.shape for x in args if is_tensor(x)]
    return _broadcasting(shapes, iter(ascii_letters)) if shapes else None


def _have_axes(args: Sequence[Any], *least: int) -> bool:
    pairs = zip(args, least, strict=False)
    return len(args) >= len(least) and all(is_tensor(x) and x.ndim >= n for x, n in pairs)


def _bias_add(primitive: Any, args: Sequence[Any]) -> Axes | None:
    if not _have_axes(args, 2, 1) or args[1].ndim != 1:
        return None
    x = ascii_letters[: args[0].ndim]
    return [x, x[1]], x


def _matmul(primitive: Any, args: Sequence[Any]) -> Axes | None:
    if not _have_axes(args, 2, 2):
        return None
    letters = (x for x in ascii_letters if x not in "mkn")
    (a, b), batch = _broadcasting([x.shape[:-2] for x in args[:2]], letters)
    a += "km" if primitive.transpose_a else "mk"
    b += "nk" if primitive.transpose_b else "kn"
    return [a, b], f"{batch}mn"


def _axis_numbers(given: Any, rank: int) -> list[int]:
    return [int(axis) % rank for axis in np.ravel(() if given is None else np.asarray(given))]


def _reduction(primitive: Any, args: Sequence[Any]) -> Axes | None:
    if not _have_axes(args, 1):
        return None
    letters = iter(ascii_letters)
    x = _take(letters, args[0].ndim)
    reduced = _axis_numbers(args[1] if args[1:] else (), len(x)) or range(len(x))
    kept = int(primitive.keep_dims)
    return [x], "".join(_take(letters, kept) if n in reduced else a for n, a in enumerate(x))


def _gather(primitive: Any, args: Sequence[Any]) -> Axes | None:
    if not _have_axes(args, 1, 0) or getattr(primitive, "batch_dims", None):
        return None
    letters, has_axis = iter(ascii_letters), primitive.name != "EmbeddingLookup" and args[2:]
    table, indices = (_take(letters, x.ndim) for x in args[:2])
    axis = _axis_numbers(args[2], len(table))[0] if has_axis else 0
    return [table, indices], table[:axis] + indices + table[axis + 1 :]


_RULES: dict[str, Callable[[Any, Sequence[Any]], Axes | None]] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(_REDUCTIONS.split(), _reduction),
    **dict.fromkeys(["MatMul", "BatchMatMul"], _matmul),
    **dict.fromkeys(["Gather", "GatherV2", "SparseGatherV2", "EmbeddingLookup"], _gather),
    "BiasAdd": _bias_add,
}
