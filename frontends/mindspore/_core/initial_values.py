"""Rules for parameters' initial values."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from gradloom.compiler.ir import Array, Shape, TensorType
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.deferred import Deferred
from gradloom.frontends.common.training import initializers as draw
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.runtime.state.served import PIECE_BYTES, Pieces, spans

_calculate_fan_in_and_fan_out = draw.fans
_INITIALIZER_ALIAS: dict[str, Callable[[], "Initializer"]] = {}
_Class = TypeVar("_Class", bound=type)


def _register(*aliases: str) -> Callable[[_Class], _Class]:
    def register(kind: _Class) -> _Class:
        _INITIALIZER_ALIAS.update(dict.fromkeys([kind.__name__.lower(), *aliases], kind))
        return kind

    return register


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _init_random_uniform(a: float, b: float, shape: Shape) -> Array:
    return draw.uniform(shape, (b - a) / 2) + np.float32((a + b) / 2)


def _init_random_normal(mean: float, sigma: float, shape: Shape) -> Array:
    return draw.normal(shape, sigma, mean)


def random_normal(shape: Shape, seed: int, seed2: int, output: Tensor) -> None:
    """Fill a tensor with standard normal numbers, for a script's own initializer."""
    numbers = np.random.default_rng((seed, seed2)).standard_normal(checks.integers(shape))
    output.assign_value(Tensor(numbers, output.dtype))


def _calculate_in_and_out(arr: Array) -> tuple[int, int]:
    return draw.fans(arr.shape)


def _calculate_correct_fan(shape: Shape, mode: str) -> int:
    return draw.fans(shape)[checks.choice("mode", mode, ("fan_in", "fan_out")) == "fan_out"]


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    convolutions = (f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))
    gains = dict.fromkeys(("linear", "sigmoid", *convolutions), 1.0)
    slope = 0.01 if param is None else param
    gains.update(tanh=5 / 3, relu=math.sqrt(2), leaky_relu=math.sqrt(2 / (1 + slope**2)))
    return gains[checks.choice("nonlinearity", nonlinearity, gains)]


class Initializer:
    """A subclass defines `_initialize(arr)`, which fills an array in place."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    @property
    def seed(self) -> Any:
        """A pair for `random_normal`. It is a new one each time, unless the script has set it."""
        given = vars(self).get("_seed")
        if given is None:
            return tuple(int(x) for x in _init_random_uniform(0, 2**31, (2,)))
        return given

    @seed.setter
    def seed(self, value: Any) -> None:
        self._seed = value

    def _initialize(self, arr: Array) -> Any:
        arr[...] = self._draw(arr.shape)

    def _draw(self, shape: Shape) -> Any:
        raise bad_type(f"{type(self).__name__} does not define _initialize")

    def __call__(self, arr: Array) -> Any:
        return self._initialize(arr)

    def _sample(self, shape: Any, dtype: Any) -> Array:
        extents = checks.integers(shape)
        if min(extents, default=0) < 0:
            raise bad_value(f"shape {list(extents)} has a negative extent")
        array = np.zeros(extents, mstype._element(dtype).numpy)
        self._initialize(array)
        return array


@_register()
class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _draw(self, shape: Shape) -> Any:
        return np.asarray(self.value)


@_register("zeros")
class Zero(Initializer):
    def _initialize(self, arr: Array) -> None:
        arr.fill(0)


@_register("ones")
class One(Initializer):
    def _initialize(self, arr: Array) -> None:
        arr.fill(1)


@_register()
class Normal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _draw(self, shape: Shape) -> Array:
        return draw.normal(shape, self.sigma, self.mean)


@_register()
class Uniform(Initializer):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _draw(self, shape: Shape) -> Array:
        return draw.uniform(shape, self.scale)


@_register("truncated_normal")
class TruncatedNormal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0, a: float = -2, b: float = 2) -> None:
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _draw(self, shape: Shape) -> Array:
        return draw.truncated_normal(shape, self.sigma, self.a, self.b) + np.float32(self.mean)


class _Xavier(Initializer):
    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def _deviation(self, shape: Shape) -> float:
        return self.gain * math.sqrt(2 / sum(draw.fans(shape)))


@_register("xavier_uniform")
class XavierUniform(_Xavier):
    def _draw(self, shape: Shape) -> Array:
        return draw.uniform(shape, math.sqrt(3) * self._deviation(shape))


@_register("xavier_normal")
class XavierNormal(_Xavier):
    def _draw(self, shape: Shape) -> Array:
        return draw.normal(shape, self._deviation(shape))


class _He(Initializer):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        self.negative_slope, self.mode, self.nonlinearity = negative_slope, mode, nonlinearity

    def _deviation(self, shape: Shape) -> float:
        gain = _calculate_gain(self.nonlinearity, self.negative_slope)
        return gain / math.sqrt(_calculate_correct_fan(shape, self.mode))


@_register("he_uniform")
class HeUniform(_He):
    def _draw(self, shape: Shape) -> Array:
        return draw.uniform(shape, math.sqrt(3) * self._deviation(shape))


@_register("he_normal")
class HeNormal(_He):
    def _draw(self, shape: Shape) -> Array:
        return draw.normal(shape, self._deviation(shape))


@_register()
class VarianceScaling(Initializer):
    _TRUNCATED_DEVIATION = 0.8796256610342398
    """That of a standard normal distribution cut at two."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        self.scale = checks.positive("scale", scale)
        self.mode = checks.choice("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        kinds = ("truncated_normal", "untruncated_normal", "uniform")
        self.distribution = checks.choice("distribution", distribution, kinds)

    def _draw(self, shape: Shape) -> Array:
        into, out = draw.fans(shape)
        fan = {"fan_in": into, "fan_out": out, "fan_avg": (into + out) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return draw.uniform(shape, math.sqrt(3) * deviation)
        if self.distribution == "untruncated_normal":
            return draw.normal(shape, deviation)
        return draw.truncated_normal(shape, deviation / self._TRUNCATED_DEVIATION)


@_register()
class Orthogonal(Initializer):
    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _draw(self, shape: Shape) -> Array:
        draw.fans(shape)
        return draw.orthogonal(shape) * self.gain


@_register()
class Identity(Initializer):
    def _draw(self, shape: Shape) -> Array:
        if len(shape) != 2:
            raise bad_value(f"Identity needs two axes, not shape {list(shape)}")
        return np.eye(shape[0], shape[1])


@_register()
class Dirac(Initializer):
    """A filter that passes each group's channels through."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = checks.whole("groups", groups)

    def _draw(self, shape: Shape) -> Array:
        if len(shape) not in (3, 4, 5) or shape[0] % self.groups:
            raise bad_value(
                f"Dirac needs a filter of {self.groups} groups, not shape {list(shape)}"
            )
        filters = np.zeros(shape)
        passing = np.tile(np.eye(shape[0] // self.groups, shape[1]), (self.groups, 1))
        centre: Any = (..., *(extent // 2 for extent in shape[2:]))
        filters[centre] = passing
        return filters


@_register()
class Sparse(Initializer):
    """Normal, but for that share of each column, which is zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = checks.number("sparsity", sparsity, 0, 1), sigma

    def _draw(self, shape: Shape) -> Array:
        if len(shape) != 2:
            raise bad_value(f"Sparse needs two axes, not shape {list(shape)}")
        ranks = np.argsort(draw.uniform(shape, 1), 0)
        return np.where(
            ranks < math.ceil(self.sparsity * shape[0]), 0, draw.normal(shape, self.sigma)
        )


def _names_a_rule(text: str) -> bool:
    return text.lower() in _INITIALIZER_ALIAS


def initializer(init: Any, shape: Any = None, dtype: Any = mstype.float32) -> Tensor:
    """A tensor from a rule, a rule's name, a number, or a tensor of that shape."""
    init = Tensor(init, dtype) if isinstance(init, np.ndarray) else init
    if isinstance(init, Tensor):
        if shape is not None and init.shape != checks.integers(shape):
            raise bad_value(f"the initial value has shape {list(init.shape)}, not {list(shape)}")
        return init
    if isinstance(init, str):
        init = _INITIALIZER_ALIAS[checks.choice("init", init, _INITIALIZER_ALIAS)]()
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise bad_type(f"an initial value cannot be made from {type(init).__name__}")
    extents = checks.integers(() if shape is None else shape)
    wanted = TensorType(mstype._element(dtype), extents)
    if (
        wanted.rank in (1, 2)
        and min(extents) > 0
        and wanted.nbytes > PIECE_BYTES
        and _draws_rows_alike(init)
    ):
        return wrap(Deferred(wanted, _pieces(copy.copy(init), wanted)))
    return Tensor.from_numpy(init._sample(extents, dtype))


def _draws_rows_alike(rule: Initializer) -> bool:
    if isinstance(rule, Constant) and np.ndim(rule.value):
        return False
    is_built_in = type(rule).__module__ == Initializer.__module__
    return is_built_in and not isinstance(rule, Orthogonal | Identity | Sparse)


def _pieces(rule: Initializer, wanted: TensorType) -> Pieces:
    """So that a table which is to be served never exists whole."""
    is_random = not isinstance(rule, Constant | Zero | One)
    seed = draw.new_seed() if is_random else 0

    def piece(generator: np.random.Generator, count: int) -> Array:
        rows = np.empty((count, *wanted.shape[1:]), wanted.dtype.numpy)
        with draw.next_rows(generator, count):
            if is_random:
                rows[...] = rule._draw(wanted.shape)
            else:
                rule._initialize(rows)
        return rows

    def pieces() -> Iterator[Array]:
        generator = np.random.default_rng(seed)
        return (piece(generator, len(span)) for span in spans(wanted))

    piece(np.random.default_rng(seed), 0)  # A bad rule fails at the line that gave it.
    return pieces


publish(globals())
