"""Reads a spelling, and works out which of its parameters gives each of its meaning's."""

import ast
import builtins
import inspect
import math
from functools import cache, cached_property
from typing import Any

import numpy as np

from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.mindspore._api.spellings import Spelling
from gradloom.frontends.mindspore._api.synonyms import HINTS, usual_word
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core import release


def position_type() -> mstype.Type:
    """Of the positions that release 2 has widened."""
    return mstype.int64 if release.is_2("the type of positions") else mstype.int32


VOCABULARY: dict[str, Any] = {
    **{name: x for name, x in vars(mstype).items() if isinstance(x, mstype.Type)},
    **{"inf": math.inf, "nan": math.nan, "pi": math.pi, "__builtins__": builtins},
    "__name__": __name__,
    "position_type": position_type,
}
"""What the defaults and expressions of a row may name."""

_GUARDS: dict[str, Any] = {
    "Tensor": (BaseTensor, np.ndarray),
    "Type": mstype.Type,
    "int": (int, np.integer),
    "float": (float, np.floating),
    "bool": (bool, np.bool_),
    "str": str,
    "tuple": (tuple, list),
    "None": type(None),
}
_Parameter = inspect.Parameter


class RowError(Exception):
    """A row does not fit its meaning. The tests build every row, so no script should see this."""


def _signature(parameters: str) -> inspect.Signature:
    """Its annotations, which are guards, stay text."""
    scope = dict(VOCABULARY)
    exec(f"from __future__ import annotations\ndef spelled{parameters}: pass", scope)
    return inspect.signature(scope["spelled"])


def _admits(guard: str, given: Any) -> bool:
    kinds = guard.split(" | ")
    if isinstance(given, bool):
        return "bool" in kinds
    return any(isinstance(given, _GUARDS[kind]) for kind in kinds)


def _names_in(expression: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}


def bind(signature: inspect.Signature, args: Any, kwargs: Any) -> inspect.BoundArguments:
    """Raises TypeError if the arguments do not fit the parameters, or their guards."""
    bound = signature.bind(*args, **kwargs)
    for name, given in bound.arguments.items():
        parameter = signature.parameters[name]
        for item in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
            guard = parameter.annotation
            if guard is not parameter.empty and not _admits(guard, item):
                raise TypeError(f"'{name}' must be {guard}, not {type(item).__name__}")
    return bound


class Overload:
    """A class is called with its operands, and with its settings as keywords."""

    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        head, _, tail = " ".join(spelling.text.split()).partition("->")
        made, _, called = head.replace(")(", ")\n(").rpartition("\n")
        if spelling.namespace == "Tensor":
            called = f"(self, {called[1:]}"
        self.settings, self.operands = _signature(made or "()"), _signature(called)
        settings = (p.replace(kind=p.KEYWORD_ONLY) for p in self.settings.parameters.values())
        both = sorted([*self.operands.parameters.values(), *settings], key=lambda p: p.kind)
        self.signature = inspect.Signature(both)
        call = ast.parse(f"meaning({tail})", mode="eval").body
        assert isinstance(call, ast.Call)
        self.expressions = {str(keyword.arg): keyword.value for keyword in call.keywords}
        """What follows the arrow, by the meaning's parameter or else by "result"."""

    @cached_property
    def taken(self) -> dict[str, _Parameter]:
        return dict(inspect.signature(self.spelling.meaning).parameters)

    @cached_property
    def targets(self) -> dict[str, str]:
        """For each parameter that goes to the meaning as it is, the one that it gives there."""
        if unknown := self.expressions.keys() - {"result", *self.taken}:
            raise RowError(f"{self}: the meaning has no {', '.join(unknown)}")
        free = [name for name in self.taken if name not in self.expressions]
        given = self.signature.parameters
        renamed = {
            node.id: target
            for target, node in self.expressions.items()
            if isinstance(node, ast.Name) and node.id in given and target != "result"
        }
        found = self._by_name([name for name in given if name not in renamed], free)
        left = [
            name
            for name, p in given.items()
            if p.default is p.empty and p.kind is not p.VAR_KEYWORD
            if name not in {*found, *self._mentioned, *self._hints}
        ]
        places = [name for name in free if name not in found.values()]
        required = [name for name in places[len(left) :] if _is_required(self.taken[name])]
        if len(left) > len(places) or required:
            raise RowError(f"{self}: nothing matches {', '.join(required or left[len(places) :])}")
        return renamed | found | dict(zip(left, places, strict=False))

    def _by_name(self, given: list[str], free: list[str]) -> dict[str, str]:
        """Equal names first, then synonyms. A method's tensor is the meaning's `x`."""
        open_ = [name for name in free if self.taken[name].kind is not _Parameter.POSITIONAL_ONLY]
        found = {"self": "x"} if "self" in given and "x" in open_ else {}
        for word in (str, usual_word):
            for name in given:
                matches = (x for x in open_ if word(x) == word(name) and x not in found.values())
                if name not in found and (target := next(matches, None)):
                    found[name] = target
        return found

    @property
    def _mentioned(self) -> set[str]:
        return {name for node in self.expressions.values() for name in _names_in(node)}

    @property
    def _hints(self) -> set[str]:
        return {*HINTS, *self.spelling.hints.split()}

    @property
    def untaken(self) -> list[str]:
        """The parameters that nothing reads."""
        read = {*self.targets, *self._mentioned, *self._hints}
        return [name for name in self.signature.parameters if name not in read]

    @property
    def only_default(self) -> list[str]:
        """The untaken parameters, less those that mean the same everywhere."""
        common = {"out", "inplace", *["dtype"] * (self.spelling.namespace == "numpy")}
        return [name for name in self.untaken if name not in common]

    def __str__(self) -> str:
        return f"{self.spelling.namespace}.{self.spelling.name}"


def _is_required(parameter: _Parameter) -> bool:
    is_open = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_open


overload_of = cache(Overload)
