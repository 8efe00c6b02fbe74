"""What a module of the API offers."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterable
from types import FunctionType, ModuleType
from typing import Any

from gradloom.frontends.mindspore._core._paths import FRONTEND as FRONTEND
from gradloom.frontends.mindspore._core._paths import MOVED
from gradloom.frontends.mindspore._core.stand_ins import original_name

_BUILDERS: dict[str, tuple[Collection[str], Callable[[str], Any]]] = {}
"""By module, the names that rows give it, and what builds them."""

_SHARING_NAMES = (".nn.metrics", ".nn.optim", ".ops.operations")
"""Scripts and pickles have found any name of these packages in any of their modules."""


def defined_in(namespace: dict[str, Any]) -> list[str]:
    """A module's own public functions and classes, aliases included."""
    return [
        name
        for name, item in namespace.items()
        if not name.startswith("_") and getattr(item, "__module__", None) == namespace["__name__"]
    ]


def publish(namespace: dict[str, Any], *constants: str) -> None:
    """End a module: `import *` gives its own names, and any other name is refused clearly."""
    namespace["__all__"] = [*defined_in(namespace), *constants]
    for name in defined_in(namespace):
        # Error messages should call what a factory made by the name that scripts know.
        if "<" in getattr(namespace[name], "__qualname__", ""):
            namespace[name].__name__ = namespace[name].__qualname__ = name
    namespace["__getattr__"] = refuse_others(namespace["__name__"])


def stand_for(core: ModuleType, namespace: dict[str, Any]) -> None:
    """Make a module of the original offer what a module of `_core` holds.

    Its classes and functions take the original's path, which reprs and pickles then show.
    """
    for name, item in vars(core).items():
        if not name.startswith("__") or name == "__all__":
            namespace[name] = item
        if isinstance(item, type | FunctionType) and item.__module__ == core.__name__:
            item.__module__ = namespace["__name__"]
    if "__getattr__" in vars(core):
        namespace["__getattr__"] = refuse_others(namespace["__name__"])


def refuse_others(module: str) -> Callable[[str], Any]:
    """For a module's `__getattr__`: what the original has there, or an error that names it."""

    def refuse(name: str) -> Any:
        if home := MOVED.get(f"{module}.{name}".removeprefix(f"{FRONTEND}.")):
            return importlib.import_module(f"{FRONTEND}.{home}")
        # The original defines its names in modules below the package that offers them.
        package = "" if module in _BUILDERS else module
        while package := package.rpartition(".")[0]:
            if package in _BUILDERS and name in _BUILDERS[package][0]:
                return _BUILDERS[package][1](name)
        parent = module.rpartition(".")[0]
        if parent.endswith(_SHARING_NAMES) and name[0] != "_" and name in vars(sys.modules[parent]):
            return getattr(sys.modules[parent], name)
        return original_name(module.removeprefix(FRONTEND)[1:] or ".", name)

    return refuse


def offering(
    module: dict[str, Any],
    sources: Iterable[ModuleType],
    names: Collection[str],
    build: Callable[[str], Any],
) -> None:
    """Give a module what the sources hold now, and names that are built when first asked for."""
    for source in sources:
        module.update({name: x for name, x in vars(source).items() if name[0] != "_"})
    _BUILDERS[module["__name__"]] = names, build
    refuse = refuse_others(module["__name__"])

    def find(name: str) -> Any:
        if name == "__all__":
            return [name for name in listed() if name[0] != "_"]
        return module.setdefault(name, build(name)) if name in names else refuse(name)

    def listed() -> list[str]:
        return sorted({*module, *names})

    module["__getattr__"], module["__dir__"] = find, listed
