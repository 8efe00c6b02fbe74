"""Random tensors. Each evaluation draws new numbers."""

from typing import Any

from gradloom.frontends.cntk.initializer import _given_seed
from gradloom.frontends.cntk.ops.functions import Function, apply
from gradloom.frontends.cntk.variables import as_dtype, as_shape
from gradloom.frontends.common.script.location import bad_usage, bad_value, missing_name

__all__ = [
    "bernoulli",
    "bernoulli_like",
    "gumbel",
    "gumbel_like",
    "normal",
    "normal_like",
    "uniform",
    "uniform_like",
]


def _drawn(kind: str, args: list[float], seed: Any, name: str, *like: Any, **own: Any) -> Function:
    """With the shape, axes and type of `like`, or else with its own."""
    if kind == "uniform" and not args[0] < args[1]:
        raise bad_usage(f"low must be below high, but they are {args[0]} and {args[1]}")
    if kind == "bernoulli" and not 0 <= args[0] <= 1:
        raise bad_usage(f"the mean must be from 0 to 1, not {args[0]}")
    if kind in ("normal", "gumbel") and not args[1] >= 0:
        raise bad_usage(f"the scale must not be negative, but it is {args[1]}")
    options = {"kind": kind, "args": list(map(float, args)), "seed": _given_seed(seed)}
    return apply("RandomDistribution", *like, name=name, **options, **own)


def _typed(shape: Any, dtype: Any) -> dict[str, Any]:
    if min(as_shape(shape), default=0) < 0:
        raise bad_value(f"a random tensor needs a fixed shape, not {shape}")
    return {"shape": as_shape(shape), "dtype": as_dtype(dtype)}


def uniform(
    shape: Any,
    dtype: Any = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: int | None = None,
    name: str = "",
) -> Function:
    return _drawn("uniform", [low, high], seed, name, **_typed(shape, dtype))


def normal(
    shape: Any,
    dtype: Any = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: int | None = None,
    name: str = "",
) -> Function:
    return _drawn("normal", [mean, scale], seed, name, **_typed(shape, dtype))


def gumbel(
    shape: Any,
    dtype: Any = None,
    loc: float = 0.0,
    scale: float = 1.0,
    seed: int | None = None,
    name: str = "",
) -> Function:
    return _drawn("gumbel", [loc, scale], seed, name, **_typed(shape, dtype))


def bernoulli(
    shape: Any, dtype: Any = None, mean: float = 0.5, seed: int | None = None, name: str = ""
) -> Function:
    return _drawn("bernoulli", [mean], seed, name, **_typed(shape, dtype))


def uniform_like(
    x: Any, low: float = 0.0, high: float = 1.0, seed: int | None = None, name: str = ""
) -> Function:
    return _drawn("uniform", [low, high], seed, name, x)


def normal_like(
    x: Any, mean: float = 0.0, scale: float = 1.0, seed: int | None = None, name: str = ""
) -> Function:
    return _drawn("normal", [mean, scale], seed, name, x)


def gumbel_like(
    x: Any, loc: float = 0.0, scale: float = 1.0, seed: int | None = None, name: str = ""
) -> Function:
    return _drawn("gumbel", [loc, scale], seed, name, x)


def bernoulli_like(x: Any, mean: float = 0.5, seed: int | None = None, name: str = "") -> Function:
    return _drawn("bernoulli", [mean], seed, name, x)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
