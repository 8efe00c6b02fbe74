"""Operators as objects: attributes are given once, and operands on each call."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

from gradloom.frontends.common.compiled.ast_transform import as_plain_python
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.common.tracing.transforms import recomputed
from gradloom.frontends.mindspore._api.binder import BoundClass
from gradloom.frontends.mindspore._api.spellings import SPELLINGS
from gradloom.frontends.mindspore._api.synonyms import usual_word
from gradloom.frontends.mindspore.common.seed import _get_graph_seed
from gradloom.frontends.mindspore.parallel._strategies import sharded

__all__ = [
    "Primitive",
    "PrimitiveWithCheck",
    "PrimitiveWithInfer",
    "constexpr",
    "prim_arg_register",
    "prim_attr_register",
]


class Primitive:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.name = type(self).__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise unsupported(f"the user-defined primitive {type(self).__name__}")

    def _asks_for_host(self) -> bool:
        return vars(self).get("primitive_target") == "CPU"

    def add_prim_attr(self, name: str, value: Any) -> Self:
        setattr(self, name, value)
        return self

    def del_prim_attr(self, name: str) -> Self:
        vars(self).pop(name, None)
        return self

    @property
    def attrs(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "name" and name[0] != "_"}

    def get_attr_dict(self) -> dict[str, Any]:
        return self.attrs

    def set_prim_instance_name(self, instance_name: str) -> Self:
        return self.add_prim_attr("instance_name", instance_name)

    def init_prim_io_names(self, inputs: list[str], outputs: list[str]) -> None:
        self.input_names, self.output_names = inputs, outputs

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """It is checked when a graph is sharded. The result lies as its readers need it."""
        return self.add_prim_attr("strategy", in_strategy)

    set_strategy = shard

    def set_device(self, device_target: str) -> Self:
        return self.add_prim_attr("primitive_target", device_target)

    def recompute(self, mode: bool = True) -> Self:
        """The backward pass computes its result again, and does not keep it."""
        return self.add_prim_attr("_is_recomputed", mode)

    def _recomputation(self) -> AbstractContextManager[None]:
        return recomputed(results=True) if vars(self).get("_is_recomputed") else nullcontext()

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={x}" for name, x in self.attrs.items())
        return f"Prim[{self.name}]<{shown}>"


PrimitiveWithInfer = PrimitiveWithCheck = Primitive


class _RowPrimitive(Primitive):
    _bound: ClassVar[BoundClass]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._bound.configure(self, self._bound.settings(args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with on_host(self._asks_for_host()), self._recomputation():
            return sharded(self, lambda *x: self._bound.apply(self, x, kwargs), *args)

    def __getattr__(self, name: str) -> Any:
        """The releases name some settings differently, such as `ksize` and `kernel_size`."""
        for own in vars(self).get("_setting_names", ()):
            if own != name and usual_word(own) == usual_word(name):
                return getattr(self, own)
        raise AttributeError(f"{type(self).__name__} has no attribute '{name}'")

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={x}" for name, x in self._bound.settings_of(self).items())
        return f"Prim[{self.name}]<{shown}>"


@functools.cache
def primitive_class(namespace: str, name: str) -> type[Primitive]:
    spellings = SPELLINGS[namespace][name]
    bound = BoundClass(spellings)
    members = {"_bound": bound, "__signature__": bound.signature}
    members |= {"__doc__": spellings[0].meaning.__doc__, "__module__": f"{__package__}.operations"}
    return type(name, (_RowPrimitive,), members)


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(fn)
    def initialize(self: Primitive, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self)
        bound = inspect.signature(fn).bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update(list(bound.arguments.items())[1:])
        fn(self, *args, **kwargs)

    return initialize


prim_arg_register = prim_attr_register


def constexpr(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """All code runs while tracing, but this keeps Python's meaning in graph mode too."""
    return as_plain_python(fn) if fn else constexpr


_primexpr = constexpr
_get_seed = _get_graph_seed


def _set_prim_op_user_data(prim: Primitive, key: str, value: Any) -> Primitive:
    """Advice to MindSpore's own kernels."""
    return prim
