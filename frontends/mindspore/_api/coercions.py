"""Turns what a script passes into what a meaning's annotations say that it takes."""

import functools
import inspect
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Values
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import ArgumentError, at_script, bad_type
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.mindspore._api.spellings import Meaning, Spelling
from gradloom.frontends.mindspore._api.unused_results import NoTensorsError
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor

_Coercion = Callable[[Any], Any]
_MARKED: dict[str, _Coercion] = {
    "integers": checks.integers,
    "extents": checks.extents,
}

_TAKING_LISTS = """
    Addcdiv Addcmul BCELoss BCEWithLogitsLoss BinaryCrossEntropy ClipByNorm CosineEmbeddingLoss
    DivNoNan FastGeLU FastGelu FloatStatus GELU GatherD GeLU Gelu Hardtanh HuberLoss KLDivLoss
    L1Loss LayerNorm LeakyReLU Lerp LogSigmoid LpNorm MAELoss MSELoss MarginRankingLoss Mish Norm
    PReLU RMSELoss ScatterUpdate SiLU SigmoidCrossEntropyWithLogits SmoothL1Loss SoftMarginLoss
    Softplus Softsign SquaredDifference addcdiv addcmul addmm baddbmm binary_cross_entropy
    binary_cross_entropy_with_logits clamp clip cosine_embedding_loss cosine_similarity cumsum
    fast_gelu gather_d gather_elements gelu hardtanh huber_loss kl_div l1_loss layer_norm leaky_relu
    lerp logsigmoid margin_ranking_loss masked_fill mish mse_loss norm normal outer prelu
    scatter_update silu smooth_l1_loss soft_margin_loss softplus softsign triplet_margin_loss
    uniform
"""
"""Gradloom's first releases took Python's numbers and lists for tensors in these."""

_WITH_WIDE_TYPES = ("arange", "cumsum", "mean", "sum")
"""In these functions of `mindspore.numpy`, `int` and `float` have 64 bits, as everywhere else."""


def takes_lists(spelling: Spelling) -> bool:
    is_early = spelling.namespace in ("ops", "nn", "Tensor")
    return spelling.namespace == "numpy" or (is_early and spelling.name in _TAKING_LISTS.split())


def numpy_array(data: Any) -> Tensor:
    """`mindspore.numpy` makes 32-bit tensors of Python's numbers."""
    made = Tensor(data, mstype.float32 if isinstance(data, float) else None)
    narrower = {mstype.float64: mstype.float32, mstype.int64: mstype.int32}
    return Tensor(made, narrower.get(made.dtype))


def numpy_tensor(data: Any) -> Tensor:
    """A tensor stays as it is."""
    return data if isinstance(data, Tensor) else numpy_array(data)


def numpy_value(data: Any) -> Value:
    return data if isinstance(data, Value) else numpy_array(data)._read()


def numpy_type(dtype: Any) -> DType:
    """There Python's own types stand for 32-bit ones too."""
    return DType.I32 if dtype is int else DType.F32 if dtype is float else mstype._element(dtype)


def _numpy_operand(given: Any) -> Any:
    """An integer has 32 bits there, also beside a narrower tensor."""
    if isinstance(given, int) and not isinstance(given, bool) and abs(given) < 2**31:
        return numeric.as_value(given, DType.I32)
    return numpy_value(given) if isinstance(given, list | tuple) else given


def _members(annotation: Any) -> set[Any]:
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    return set(typing.get_args(annotation)) if is_union else {annotation}


def _operand(function: str, takes_numbers: bool, takes_lists: bool) -> _Coercion | None:
    def coerce(given: Any) -> Any:
        if isinstance(given, Value) or (takes_numbers and not isinstance(given, list | tuple)):
            return given
        if takes_lists:
            return numpy_array(given)._read()
        raise bad_type(f"{function} needs a tensor, not {type(given).__name__}")

    return None if takes_numbers and not takes_lists else coerce


def _number(function: str, name: str, given: Any) -> Any:
    if given is None or isinstance(given, str | tuple | list):
        raise bad_type(f"{function}: '{name}' must be a number, not {given!r}")
    if not isinstance(given, Value):
        return given
    if given.type.size != 1:
        raise bad_type(f"{function}: '{name}' must be one number, not {given.type}")
    return contents(given).item()


def _integer(function: str, name: str, given: Any) -> Any:
    if isinstance(given, tuple | list):
        raise bad_type(f"{function}: '{name}' must be one integer, not {given!r}")
    number = _number_or_word(function, name, given)
    if isinstance(number, str) or (type(number) is float and not number.is_integer()):
        raise bad_type(f"{function}: '{name}' must be an integer, not {number!r}")
    return int(number) if type(number) is float else number


def _number_or_word(function: str, name: str, given: Any) -> Any:
    return given if isinstance(given, str) else _number(function, name, given)


def _extent(function: str, name: str, given: Any) -> Any:
    if len(found := checks.extents(given)) != 1:
        raise bad_type(f"{function}: '{name}' must be one integer, not {list(found)}")
    return found[0]


def _operands(function: str, takes_lists: bool) -> _Coercion:
    """In `mindspore.numpy` and for stacking, a tensor stands for its rows."""
    each = _operand(function, False, takes_lists)
    assert each

    def coerce(given: Any) -> Any:
        if (takes_lists or function.lower() in ("stack", "pack")) and isinstance(given, Value):
            given = join_split.unstack(given)
        if not isinstance(given, tuple | list) or not given:
            kind = NoTensorsError if isinstance(given, tuple | list) else ArgumentError
            raise kind(at_script(f"{function} needs a tuple or list with at least one tensor"))
        return list(map(each, given))

    return coerce


def _for_kinds(function: str, name: str, kinds: set[Any], takes_lists: bool) -> _Coercion | None:
    if kinds in ({Value}, {Value, float}):
        return _operand(function, float in kinds, takes_lists)
    if kinds == {float, str}:
        return functools.partial(_number_or_word, function, name)
    if len(kinds) != 1:
        return None
    (kind,) = kinds
    if kind is DType:
        is_narrow = takes_lists and function not in (*_WITH_WIDE_TYPES, *_TAKING_LISTS.split())
        return numpy_type if is_narrow else mstype._element
    if kind is Extent:
        return functools.partial(_extent, function, name)
    if kind is Values:
        return _operands(function, takes_lists)
    if kind in (int, float):
        return functools.partial(_integer if kind is int else _number, function, name)
    if typing.get_origin(kind) is Literal:
        return functools.partial(checks.choice, name, options=typing.get_args(kind))
    return _MARKED[kind.__metadata__[0]] if typing.get_origin(kind) is Annotated else None


def _for_parameter(function: str, taken: inspect.Parameter, takes_lists: bool) -> _Coercion | None:
    """None stands for the meaning's default, where the meaning has no use for None itself."""
    kinds = _members(taken.annotation)
    coerce = _for_kinds(function, taken.name, kinds - {NoneType}, takes_lists)
    if NoneType in kinds or taken.annotation in (Any, taken.empty):
        return coerce and (lambda x: None if x is None else coerce(x))
    if taken.default is taken.empty:
        is_numpy = takes_lists and function not in _TAKING_LISTS.split()
        return _numpy_operand if is_numpy and kinds == {Value, float} else coerce
    return lambda x: taken.default if x is None else coerce(x) if coerce else x


def coercing(meaning: Meaning, name: str, takes_lists: bool) -> Meaning:
    """The meaning under a public name. It is given its positional parameters by position."""
    parameters = inspect.signature(meaning, eval_str=True).parameters.values()
    found = {p.name: _for_parameter(name, p, takes_lists) for p in parameters}
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_place = [(n, coerce) for n, p in enumerate(named) if (coerce := found[p.name])]
    of_rest = next((found[p.name] for p in parameters if p.kind is p.VAR_POSITIONAL), None)

    def coerced(*args: Any, **kwargs: Any) -> Any:
        given = list(args)
        for place, coerce in by_place:
            given[place] = coerce(given[place])
        if of_rest:
            given[len(named) :] = map(of_rest, given[len(named) :])
        for key, item in kwargs.items():
            kwargs[key] = convert(item) if (convert := found[key]) else item
        return meaning(*given, **kwargs)

    coerced.__name__ = coerced.__qualname__ = name
    return coerced
