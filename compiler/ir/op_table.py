"""A rule for each op, where the rule belongs to one pass and not to the op."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gradloom.compiler.ir.op import Op
from gradloom.compiler.ir.traits import Kind

Key = type[Op] | Kind
_Result = TypeVar("_Result")
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class OpTable(Generic[_Result]):
    """Calls the rule of an op's class, else of its nearest base, else of its kind.

    Any other op gets the default. A test holds that each of ours has a rule, or is exempt.
    """

    def __init__(self, default: Callable[..., _Result]) -> None:
        self._default = default
        self._rules: dict[Key, Callable[..., _Result]] = {}
        self._by_class: dict[type[Op], Callable[..., _Result]] = {}

    def on(self, *keys: Key) -> Callable[[_Rule], _Rule]:
        def add(rule: _Rule) -> _Rule:
            self._rules.update(dict.fromkeys(keys, rule))
            self._by_class.clear()
            return rule

        return add

    def exempt(self, *keys: Key) -> None:
        """Say that the default is right for these."""
        self.on(*keys)(self._default)

    def covers(self, cls: type[Op]) -> bool:
        return self._find(cls) is not None

    def __call__(self, op: Op, *arguments: Any) -> _Result:
        cls = type(op)
        if cls not in self._by_class:
            self._by_class[cls] = self._find(cls) or self._default
        return self._by_class[cls](op, *arguments)

    def _find(self, cls: type[Op]) -> Callable[..., _Result] | None:
        keys: list[Any] = [*cls.__mro__, cls.op_kind]
        return next((self._rules[key] for key in keys if key in self._rules), None)
