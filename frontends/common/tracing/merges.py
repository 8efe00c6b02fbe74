"""Where Python would go on with one of several tensors, a branch or loop gives a new one.

That differs only if memory is shared: when one of them is changed in place, or when they leave
the call, after which the caller may do that.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gradloom.compiler.ir import Value

FRESH = -1
"""The tag of a tensor that the call has made."""


class Choice(NamedTuple):
    tag: Value | int | None
    sources: list[Any]


def root_of(tensor: Any) -> Any:
    return tensor._view.root if tensor._view else tensor


class Merges:
    def __init__(self) -> None:
        self._choices: dict[int, Choice] = {}
        self._involved: dict[int, Any] = {}
        self.candidates: list[Any] = []
        """The tensors from outside that a merged one may be. Its tag is a place here."""

    def __bool__(self) -> bool:
        return bool(self._choices)

    def add(self, merged: Any, choice: Choice) -> None:
        self._choices[id(merged)] = choice
        tensors = merged, *choice.sources
        self._involved.update({id(root_of(x)): root_of(x) for x in tensors})

    def involves(self, tensor: Any) -> bool:
        return id(tensor) in self._involved

    def choice(self, tensor: Any) -> Choice | None:
        return self._choices.get(id(tensor))

    def tag(self, item: Any, is_outer: Callable[[Any], bool]) -> Value | int | None:
        """Which tensor from outside this is, as data. None for a view of what may be one."""
        if choice := self.choice(item):
            return choice.tag
        if is_outer(item):
            if not any(item is x for x in self.candidates):
                self.candidates.append(item)
            return next(number for number, x in enumerate(self.candidates) if x is item)
        return None if any(map(is_outer, self.roots(item))) else FRESH

    def roots(self, tensor: Any) -> Iterator[Any]:
        """Every tensor whose memory this one may look at."""
        seen, pending = set(), [tensor]
        while pending:
            if id(root := root_of(pending.pop())) not in seen:
                seen.add(id(root))
                yield root
                choice = self.choice(root)
                pending += choice.sources if choice else ()

    def may_overlap(self, tensors: Sequence[Any]) -> bool:
        """Whether two of them share memory on some paths and not on others."""
        owners: dict[int, Any] = {}
        return any(
            owners.setdefault(id(root), root_of(tensor)) is not root_of(tensor)
            for tensor in tensors
            for root in self.roots(tensor)
        )
