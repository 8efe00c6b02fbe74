"""What all distributions share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_value, missing_name
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F


def _as_floats(given: Any) -> Tensor:
    is_float = isinstance(given, Tensor) and given._type.dtype.is_float
    if isinstance(given, Tensor):
        return given if is_float else F.cast(given, mstype.float32)
    return Tensor(given, mstype.float32)


class Distribution(Cell):
    """A method takes the distribution's parameters last, in place of the constructor's.

    A subclass gives its methods with a leading underscore, which get all the parameters.
    """

    def __init__(self, seed: int | None, dtype: Any, name: str, param: Mapping[str, Any]) -> None:
        super().__init__()
        self.seed = 0 if seed is None else checks.whole("seed", seed, 0)
        self.dtype, self.name = dtype, name
        given = param["param_dict"]
        self.parameter_names = tuple(given)
        self.default_parameters = tuple(x if x is None else _as_floats(x) for x in given.values())
        shapes = [x.shape for x in self.default_parameters if x is not None]
        is_whole = len(shapes) == len(given)
        self.batch_shape = self.broadcast_shape = np.broadcast_shapes(*shapes) if is_whole else None
        self.is_scalar_batch = not any(shapes)

    def _require(self, rule: str, holds: Any, *given: Any) -> None:
        """Only numbers are checked. A tensor may be traced, or trained."""
        are_numbers = not any(x is None or isinstance(x, Tensor) for x in given)
        if are_numbers and not np.all(holds(*map(np.asarray, given))):
            raise bad_value(f"{self.name}: {rule}")

    def _parameters_for(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        names = self.parameter_names
        if len(args) > len(names) or not {*kwargs} <= {*names[len(args) :]}:
            raise bad_type(f"the parameters of {self.name} are {', '.join(names)}")
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        found = []
        for name, default in zip(names, self.default_parameters, strict=True):
            value = default if given.get(name) is None else given[name]
            if value is None:
                raise bad_value(f"{self.name} needs '{name}', from its constructor or in this call")
            found.append(_as_floats(value))
        return found

    def _other_and_own(self, dist: str, args: Any, kwargs: Any) -> list[Tensor]:
        if dist != (kind := self.get_dist_type()):
            raise bad_value(f"a {kind} can be compared only with a {kind}, not with {dist!r}")
        count, own = len(self.parameter_names), dict(kwargs)
        others = [
            *args[:count],
            *(own.pop(f"{x}_b", None) for x in self.parameter_names[len(args) :]),
        ]
        if any(x is None for x in others):
            raise bad_type(f"the other {kind} needs all of {', '.join(self.parameter_names)}")
        return [*map(_as_floats, others), *self._parameters_for(args[count:], own)]

    def _random_shape(self, shape: Any, *batches: Tensor) -> tuple[int, ...]:
        return (*checks.extents(shape), *sum(batches[1:], batches[0]).shape)

    def _unit_uniform(self, shape: tuple[int, ...]) -> Tensor:
        return F.uniform(shape, Tensor(0.0, mstype.float32), Tensor(1.0, mstype.float32), self._key)

    @property
    def _key(self) -> int | None:
        return self.seed or None

    def get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return tuple(self._parameters_for(args, kwargs))

    def get_dist_type(self) -> str:
        kinds = (x for x in type(self).__mro__ if Distribution in x.__bases__)
        return next(kinds, Distribution).__name__

    def log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return self._log_prob(_as_floats(value), *self._parameters_for(args, kwargs))

    def prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return F.exp(self.log_prob(value, *args, **kwargs))

    def cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return self._cdf(_as_floats(value), *self._parameters_for(args, kwargs))

    def log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return F.log(self.cdf(value, *args, **kwargs))

    def survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return 1 - self.cdf(value, *args, **kwargs)

    def log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return F.log(self.survival_function(value, *args, **kwargs))

    def mean(self, *args: Any, **kwargs: Any) -> Any:
        return self._mean(*self._parameters_for(args, kwargs))

    def mode(self, *args: Any, **kwargs: Any) -> Any:
        return self._mode(*self._parameters_for(args, kwargs))

    def var(self, *args: Any, **kwargs: Any) -> Any:
        return self._var(*self._parameters_for(args, kwargs))

    def sd(self, *args: Any, **kwargs: Any) -> Any:
        return F.sqrt(self.var(*args, **kwargs))

    def entropy(self, *args: Any, **kwargs: Any) -> Any:
        return self._entropy(*self._parameters_for(args, kwargs))

    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """From this distribution to another of its kind, whose parameters come first."""
        return self._kl_loss(*self._other_and_own(dist, args, kwargs))

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        both = self._other_and_own(dist, args, kwargs)
        return self._entropy(*both[len(self.parameter_names) :]) + self._kl_loss(*both)

    def sample(self, shape: Any = (), *args: Any, **kwargs: Any) -> Any:
        return F.cast(self._sample(shape, *self._parameters_for(args, kwargs)), self.dtype)

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name.startswith("_") or name == "construct" or name not in vars(Distribution):
            raise missing_name(self.name, name)
        return getattr(self, name)(*args, **kwargs)


publish(globals())
