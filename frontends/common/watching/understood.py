"""Which code and objects can be followed. Whatever is not named here is taken to do anything."""

import array
import re
import sys
from collections import OrderedDict, defaultdict, deque
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import PurePath
from types import (
    CodeType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    NotImplementedType,
    SimpleNamespace,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

import numpy as np

from gradloom.frontends.common.script.own_code import is_standard_library


class Origin(Enum):
    USER = auto()
    """A script or an installed package. Its code is followed line by line."""
    GRADLOOM = auto()
    """It reports its own reads."""
    PURE = auto()
    """A part of Python or NumPy that works on its arguments alone."""
    WORLD = auto()
    """It may read or change anything: a clock, a file, a random generator."""


class SelfGuarding:
    """An object that reports its own reads, and so is not searched."""

    _reports_attributes = False
    """Whether that includes the attributes that a script reads and sets."""


_PURE = """__future__ _abc _bisect _collections _collections_abc _functools _heapq _operator
    _statistics _warnings abc argparse bisect builtins cmath collections contextlib copy copyreg
    dataclasses decimal enum fractions functools heapq importlib._bootstrap inspect itertools math
    numbers numpy operator re reprlib statistics string textwrap types typing warnings
    _py_warnings annotationlib"""
_PURE_BUT_FOR = {
    "builtins": "__import__ breakpoint eval exec globals id input open print",
    "numpy": """fromfile genfromtxt load loadtxt memmap random save savetxt savez savez_compressed
        datetime64""",
}
_WORLD_IN_GRADLOOM = re.compile(
    r"gradloom\.frontends\.(common\.training\.initializers|mindspore\."
    r"(dataset|log|common\.seed|train\.(callback|dataset_helper|model|serialization)))\b"
)


class _Field(NamedTuple):
    field: None


SCALARS = (int, float, complex, str, bytes)
_ATOMS = (
    *(*SCALARS, range, slice, type(None), EllipsisType, NotImplementedType, CodeType),
    *(Enum, PurePath, re.Pattern, GenericAlias, UnionType, np.generic, np.dtype, np.ufunc),
    *(GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
    type(vars(_Field)["field"]),
)
BUFFERS = (np.ndarray, bytearray, array.array)
_NATIVE_BASES = {
    *(object, tuple, frozenset, list, set, deque, dict, OrderedDict, defaultdict, SimpleNamespace),
    *(*SCALARS, *BUFFERS),
}
_HEAP_TYPE = 1 << 9


@cache
def origin_of(module: Any) -> Origin:
    name = str(module)
    package = name.partition(".")[0]
    if package == "gradloom":
        return Origin.WORLD if _WORLD_IN_GRADLOOM.match(name) else Origin.GRADLOOM
    file = getattr(sys.modules.get(package), "__file__", None)
    is_pythons = package in sys.stdlib_module_names and (not file or is_standard_library(file))
    if not is_pythons and package != "numpy":
        return Origin.USER
    is_pure = not {package, name}.isdisjoint(_PURE.split()) and not name.startswith("numpy.random")
    return Origin.PURE if is_pure else Origin.WORLD


def origin_of_item(item: Any) -> Origin:
    """For a module, a class or a function."""
    if isinstance(item, ModuleType):
        return origin_of(item.__name__)
    if isinstance(item, FunctionType):
        origin = origin_of(item.__globals__.get("__name__"))
    else:
        origin = origin_of(getattr(item, "__module__", None))
    if origin is Origin.PURE:
        exceptions = _PURE_BUT_FOR.get(str(item.__module__).partition(".")[0], "")
        return Origin.WORLD if getattr(item, "__name__", "") in exceptions.split() else origin
    return origin


def is_users(item: Any) -> bool:
    return origin_of_item(item) is Origin.USER


@lru_cache(1024)
def origins_of_class(cls: type) -> frozenset[Origin]:
    return frozenset(map(origin_of_item, cls.__mro__))


@lru_cache(1024)
def users_classes(cls: type) -> tuple[type, ...]:
    """Those among a class and its bases."""
    return tuple(filter(is_users, cls.__mro__))


def is_atom(item: Any) -> bool:
    """Whether nothing in it can change."""
    kind: type = type(item)
    return _is_atom_class(kind)


@lru_cache(1024)
def _is_atom_class(cls: type) -> bool:
    # A script's subclass can have attributes, and a record is a view of its array.
    return not users_classes(cls) and issubclass(cls, _ATOMS) and not issubclass(cls, np.void)


@lru_cache(1024)
def has_hidden_state(cls: type) -> bool:
    """Whether its instances hold something that only C code sees, as iterators and files do."""
    return any(is_native(base) and base not in _NATIVE_BASES for base in cls.__mro__)


@lru_cache(1024)
def is_native(cls: type) -> bool:
    if cls.__name__ == "Generic" and cls.__module__ == "typing":
        return False
    methods = (MethodDescriptorType, WrapperDescriptorType)
    own = (x for x in vars(cls).values() if isinstance(x, methods))
    return not cls.__flags__ & _HEAP_TYPE or any(x.__objclass__ is cls for x in own)
