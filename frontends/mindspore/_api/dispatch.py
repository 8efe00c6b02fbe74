"""Picks the overload of a name that a call means."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._api.overloads import Overload, bind, overload_of
from gradloom.frontends.mindspore._api.spellings import SPELLINGS, Spelling
from gradloom.frontends.mindspore._api.synonyms import usual_word
from gradloom.frontends.mindspore._core import release, run_context


class Match(NamedTuple):
    overload: Overload
    keywords: tuple[str, ...] | None
    """The overload's own names for the call's keywords, if those differ."""

    def renamed(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.keywords, kwargs.values(), strict=True)) if self.keywords else kwargs


class Dispatcher:
    """The first overload that takes the arguments wins, unless it is for the other release."""

    def __init__(
        self, spellings: Sequence[Spelling], signature_of: Callable[[Overload], inspect.Signature]
    ) -> None:
        recorded_first = sorted(spellings, key=lambda spelling: spelling.tag == "also")
        self.overloads = list(map(overload_of, recorded_first))
        self.depends_on_release = any(spelling.tag in ("1", "2") for spelling in spellings)
        self._signature_of = signature_of
        self._found: dict[Hashable, tuple[Match, Match]] = {}

    def choose(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Match:
        # Guards look only at types, so calls with equal types have equal matches.
        key = (*map(type, args), *kwargs, *map(type, kwargs.values()))
        for_1, for_2 = self._found.get(key) or self._found.setdefault(key, self._find(args, kwargs))
        # In compiled code, release 2 still prefers a method's older form.
        is_method = for_2.overload.spelling.namespace == "Tensor"
        if for_1 is for_2 or (is_method and run_context._original_would_compile()):
            return for_1
        return for_2 if release.is_2(f"the meaning of {for_1.overload}") else for_1

    def _find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Match, Match]:
        """For each release. A call that only one release takes works under both."""
        matches = [
            x for x in (Match(x, None) for x in self.overloads) if self._fits(x, args, kwargs)
        ]
        if kwargs and not matches:
            renamed = (Match(x, self._own_keywords(x, kwargs)) for x in self.overloads)
            matches = [x for x in renamed if self._fits(x, args, kwargs)]
        if not matches:
            raise self._refusal(args, kwargs)
        for_1, for_2 = (
            next((x for x in matches if x.overload.spelling.tag != other), matches[0])
            for other in ("2", "1")
        )
        return for_1, for_2

    def _fits(self, match: Match, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        renamed = match.renamed(kwargs)
        try:
            bind(self._signature_of(match.overload), args, renamed)
        except TypeError:
            return False
        return len(renamed) == len(kwargs)

    def _own_keywords(self, overload: Overload, keywords: dict[str, Any]) -> tuple[str, ...]:
        """A parameter also answers to its synonyms, and to its other spellings' and meaning's."""
        own = self._signature_of(overload).parameters
        names = {usual_word(name): name for name in own}
        sources = {target: name for name, target in overload.targets.items() if name in own}
        for target, name in sources.items():
            names.setdefault(usual_word(target), name)
        for other in _spellings_of(overload.spelling.meaning):
            for name, target in overload_of(other).targets.items():
                if target in sources:
                    names.setdefault(usual_word(name), sources[target])
        return tuple(x if x in own else names.get(usual_word(x), x) for x in keywords)

    def _knows(self, word: str) -> bool:
        known = {name for x in self.overloads for name in self._signature_of(x).parameters}
        return any({*self._own_keywords(x, {word: None})} & known for x in self.overloads)

    def takes(self, word: str) -> bool:
        """Whether some form has this keyword."""
        parameters = (p for x in self.overloads for p in self._signature_of(x).parameters.values())
        return self._knows(word) or any(p.kind is p.VAR_KEYWORD for p in parameters)

    def refuses(self, word: str, value: Any) -> bool:
        """Whether every form that has this keyword supports only some other value of it."""
        forms = [x for x in self.overloads if word in self._signature_of(x).parameters]
        plain = tuple(value) if isinstance(value, list) else value
        return bool(forms) and all(
            word in x.only_default and plain != x.signature.parameters[word].default for x in forms
        )

    def _refusal(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Exception:
        name = self.overloads[0].spelling.name
        for word in kwargs:
            if not self._knows(word):
                return bad_type(f"{name}: got an unexpected keyword argument '{word}'")
        if all(len({*self._own_keywords(x, kwargs)}) < len(kwargs) for x in self.overloads):
            return bad_type(f"{name}: one argument is given twice among {', '.join(kwargs)}")
        reasons: dict[str, None] = {}
        for overload in self.overloads:
            try:
                bind(self._signature_of(overload), args, kwargs)
            except TypeError as mismatch:
                reasons[str(mismatch)] = None
        return bad_type(f"{name}: {', or in another form '.join(reasons)}")


def _spellings_of(meaning: Any) -> list[Spelling]:
    rows = (spellings for names in SPELLINGS.values() for spellings in names.values())
    return [spelling for row in rows for spelling in row if spelling.meaning is meaning]
