"""Makes the functions, methods and classes that the rows describe, each when it is first named."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from gradloom.frontends.mindspore._api import rows  # noqa: F401
from gradloom.frontends.mindspore._api.dispatch import Dispatcher
from gradloom.frontends.mindspore._api.forwarding import forwarder
from gradloom.frontends.mindspore._api.overloads import bind
from gradloom.frontends.mindspore._api.spellings import SPELLINGS, Spelling
from gradloom.frontends.mindspore._api.unused_results import NoTensorsError, postponed
from gradloom.frontends.mindspore._core.exports import FRONTEND, offering
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore._core.view_functions import as_view

_COPYING = {"ops.flatten", "ops.Flatten", "nn.Flatten", "ops.expand", "numpy.broadcast_to"}
"""These always copy, unlike others with their names."""


def _shown(forms: Sequence[inspect.Signature]) -> inspect.Signature:
    """The first form without its guards, and then the keywords that only the others take."""
    shown = dict(forms[0].parameters)
    for p in (p for form in forms[1:] for p in form.parameters.values()):
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            default = None if p.default is p.empty else p.default
            shown.setdefault(p.name, p.replace(kind=p.KEYWORD_ONLY, default=default))
    in_order = sorted(shown.values(), key=lambda p: p.kind)
    return inspect.Signature([p.replace(annotation=p.empty) for p in in_order])


def _function(spellings: Sequence[Spelling], module: str) -> Callable[..., Any]:
    dispatcher = Dispatcher(spellings, lambda overload: overload.signature)
    by_types: dict[tuple[type, ...], Callable[..., Any]] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if not kwargs and (forward := by_types.get((*map(type, args),))):
                return forward(*args)
            match = dispatcher.choose(args, kwargs)
            if not (kwargs or dispatcher.depends_on_release):
                by_types[(*map(type, args),)] = forwarder(match.overload)
            return forwarder(match.overload)(*args, **(kwargs and match.renamed(kwargs)))
        except NoTensorsError as error:
            return postponed(error, (args, kwargs))

    first = dispatcher.overloads[0]
    call.__name__ = call.__qualname__ = first.spelling.name
    call.__module__, call.__doc__ = module, first.spelling.meaning.__doc__
    signature = _shown([x.signature for x in dispatcher.overloads])
    vars(call).update(__signature__=signature, _rows=dispatcher)
    return call


def _giving_views(spellings: Sequence[Spelling], module: str) -> Callable[..., Any]:
    function, name = _function(spellings, module), spellings[0].name
    if spellings[0].namespace == "Tensor":  # Where a pickle finds it.
        function.__module__, function.__qualname__ = FRONTEND, f"Tensor.{name}"
    return function if f"{spellings[0].namespace}.{name}" in _COPYING else as_view(name, function)


@cache
def public_function(namespace: str, name: str) -> Callable[..., Any]:
    return _giving_views(SPELLINGS[namespace][name], f"{FRONTEND}.{namespace}")


@cache
def inner_function(name: str) -> Callable[..., Any]:
    """A function of `ops` for the frontend's own use, which needs no views."""
    return _function(SPELLINGS["ops"][name], f"{FRONTEND}.ops.function")


class BoundClass:
    """What a primitive or a layer does. It keeps its settings as attributes, which may change."""

    def __init__(self, spellings: Sequence[Spelling]) -> None:
        self.constructors = Dispatcher(spellings, lambda overload: overload.settings)
        self._function = _giving_views(spellings, FRONTEND)
        overloads = self.constructors.overloads
        self.names = tuple(dict.fromkeys(name for x in overloads for name in x.settings.parameters))
        self.signature = _shown([x.settings for x in overloads])

    def settings(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """From a constructor's arguments. A `padding` that is a word is the mode."""
        if isinstance(kwargs.get("padding"), str) and {"pad", "pad_mode"} <= {*self.names}:
            kwargs = {"pad_mode" if key == "padding" else key: x for key, x in kwargs.items()}
        match = self.constructors.choose(args, kwargs)
        bound = bind(match.overload.settings, args, match.renamed(kwargs))
        bound.apply_defaults()
        return bound.arguments

    def settings_of(self, instance: Any) -> dict[str, Any]:
        """Each form of the constructor sets its own, and an old pickle may lack some."""
        names = vars(instance).get("_setting_names", self.names)
        found = ((name, getattr(instance, name, self)) for name in names)
        return {name: value for name, value in found if value is not self}

    def configure(self, instance: Any, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            setattr(instance, name, value)
        if len(settings) < len(self.names):
            vars(instance)["_setting_names"] = tuple(settings)

    def apply(self, instance: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self._function(*args, **kwargs, **self.settings_of(instance))


def offer(
    module: dict[str, Any],
    namespace: str,
    *sources: ModuleType,
    functions: Callable[[str], Any] | None = None,
    classes: Callable[[str, str], type] | None = None,
    with_functions: bool = True,
) -> None:
    """End a module: it has a namespace's rows, and the names that the sources define by hand.

    Without `classes` it has only functions. Never import `*` from it, which builds every row.
    """

    def build(name: str) -> Any:
        if SPELLINGS[namespace][name][0].is_class:
            return classes and classes(namespace, name)
        return functions(name) if functions else public_function(namespace, name)

    table = SPELLINGS[namespace].items()
    names = {name for name, row in table if (classes if row[0].is_class else with_functions)}
    offering(module, sources, names, build)


class _Method:
    """Stands on the class until it is first read, since scripts also write `Tensor.float(x)`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        setattr(Tensor, self._name, method := public_function("Tensor", self._name))
        return method.__get__(instance, owner)


def add_methods() -> None:
    for name in SPELLINGS["Tensor"]:
        setattr(Tensor, name, _Method(name))
