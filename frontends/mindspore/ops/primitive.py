"""Operators as objects: attributes are given once, and operands on each call."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

from gradloom.frontends.common.script.location import bad_type, call_explaining, unsupported
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.common.tracing.transforms import recomputed
from gradloom.frontends.mindspore._api.binder import BoundClass
from gradloom.frontends.mindspore._api.spellings import SPELLINGS
from gradloom.frontends.mindspore._core.view_functions import as_view
from gradloom.frontends.mindspore.parallel._strategies import sharded

__all__ = [
    "Primitive",
    "PrimitiveWithCheck",
    "PrimitiveWithInfer",
    "constexpr",
    "prim_arg_register",
    "prim_attr_register",
]

_OTHER_KEYWORDS = {
    "ksize": "kernel_size",
    "padding": "pad_mode",
    "Seed0": "seed",
    "Seed1": "seed2",
    "shifts": "shift",
    "dims": "axis",
}


class Primitive:
    _function: ClassVar[Callable[..., Any] | None] = None
    _attributes: ClassVar[inspect.Signature] = inspect.Signature()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.name = type(self).__name__
        if self._function is None:
            return
        known = self._attributes.parameters
        named = {k if k in known else _OTHER_KEYWORDS.get(k, k): v for k, v in kwargs.items()}
        try:
            bound = self._attributes.bind(*args, **named)
        except TypeError as error:
            raise bad_type(f"{self.name}: {error}") from None
        bound.apply_defaults()
        vars(self).update(bound.arguments)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = type(self)._function
        if function is None:
            raise unsupported(f"the user-defined primitive {type(self).__name__}")
        attributes = {name: vars(self)[name] for name in self._attributes.parameters}
        keywords = kwargs | attributes
        with on_host(self._asks_for_host()), self._recomputation():
            return sharded(
                self, lambda *x: call_explaining(self.name, function, x, keywords), *args
            )

    def _asks_for_host(self) -> bool:
        return vars(self).get("primitive_target") == "CPU"

    def add_prim_attr(self, name: str, value: Any) -> Self:
        setattr(self, name, value)
        return self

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
        names = (name for name in vars(self) if name != "name" and name[0] != "_")
        shown = ", ".join(f"{name}={vars(self)[name]}" for name in names)
        return f"Prim[{self.name}]<{shown}>"


PrimitiveWithInfer = PrimitiveWithCheck = Primitive


def _primitive(function: Callable[..., Any], name: str = "", module: str = "") -> type[Primitive]:
    """A class whose attributes are a function's keyword-only parameters."""
    parameters = () if name else inspect.signature(function).parameters.values()
    attributes = [
        p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in parameters if p.kind is p.KEYWORD_ONLY
    ]
    namespace = {
        "__doc__": function.__doc__,
        "__module__": module or function.__module__,
        "_function": staticmethod(as_view(name or function.__name__, function)),
        "_attributes": inspect.Signature(attributes),
    }
    return type(name or function.__name__, (Primitive,), namespace)


class _RowPrimitive(Primitive):
    _bound: ClassVar[BoundClass]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._bound.configure(self, self._bound.settings(args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with on_host(self._asks_for_host()), self._recomputation():
            return sharded(self, lambda *x: self._bound.apply(self, x, kwargs), *args)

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


def _plain_primitives(module: str, **functions: Callable[..., Any]) -> dict[str, type[Primitive]]:
    """Classes without attributes, each of which applies a function."""
    return {name: _primitive(function, name, module) for name, function in functions.items()}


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
    """All Python code runs while tracing, so there is nothing to mark."""
    return fn or constexpr


_primexpr = constexpr
