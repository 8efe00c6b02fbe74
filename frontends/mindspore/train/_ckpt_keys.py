"""Which of a checkpoint's keys belongs to which parameter."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from gradloom.compiler.errors import notice
from gradloom.frontends.mindspore._core.former_names import distinct_names, former_names
from gradloom.frontends.mindspore._core.parameters import Parameter


def numbered(names: Iterable[str]) -> list[str]:
    """A cell with two optimizers has two of `learning_rate`, which must not stop its training."""
    keys: dict[str, None] = {}
    for name in names:
        spellings = (f"{name}#{n}" if n else name for n in itertools.count())
        keys[next(key for key in spellings if key not in keys)] = None
    return list(keys)


def saved_keys(parameters: Sequence[Parameter]) -> dict[int, str]:
    """By the id of each parameter."""
    return dict(zip(map(id, parameters), numbered(distinct_names(parameters)), strict=True))


def found_keys(
    parameters: Sequence[Parameter], stored: Collection[str], strict: bool
) -> dict[int, str]:
    """By the id of each parameter that has one.

    A checkpoint has either today's names or the former ones, and one parameter's former name may
    be another's today. So the whole checkpoint is read in the way that fits it better.
    """
    names, former = [x.name for x in parameters], former_names(parameters)
    names, former = ([_as_stored(name, stored) for name in each] for each in (names, former))
    meanings = Counter(name for name, _ in set(zip(names, former, strict=True)))
    # A name that MindSpore gives to the members of two containers could mean either.
    unclear = {name for name, count in meanings.items() if count > 1 and f"{name}#1" not in stored}
    wanted = {at: key for at, key in enumerate(numbered(names)) if names[at] not in unclear}
    found = _matches(wanted, stored, strict)
    if former != names:
        by_former = _matches_by_former(wanted, numbered(former), stored, strict)
        found = max((found, wanted), by_former, key=lambda pair: _fit(*pair))[0]
    return {id(parameters[at]): key for at, key in _with_namesakes(found, former).items()}


def _as_stored(name: str, stored: Collection[str]) -> str:
    """An earlier Gradloom's `BatchNorm3d` had no `bn2d`. Alone, it had a plain `mean`."""
    without = f".{name}".replace(".bn2d.", ".")[1:]
    keys = name, without, name.removeprefix("bn2d.moving_")
    return next((key for key in keys if key in stored), name)


def _matches_by_former(
    wanted: Mapping[int, str], former: Sequence[str], stored: Collection[str], strict: bool
) -> tuple[dict[int, str], Mapping[int, str]]:
    """Members that have been moved since they joined may be stored under today's names."""
    found = _matches(dict(enumerate(former)), stored, strict)
    rest = {at: name for at, name in wanted.items() if at not in found}
    found |= _matches(rest, set(stored) - set(found.values()), strict=True)
    return found, dict(enumerate(former))


def _fit(found: Mapping[int, str], wanted: Mapping[int, str]) -> tuple[int, int, int]:
    """More parameters, then more without a prefix, then less left to the prefixes."""
    prefixes = [abs(len(key) - len(wanted[at])) for at, key in found.items()]
    return len(found), prefixes.count(0), -sum(prefixes)


def _matches(wanted: Mapping[int, str], stored: Collection[str], strict: bool) -> dict[int, str]:
    """Names without an exact key may have it behind a common prefix. No key serves twice."""
    found = {at: name for at, name in wanted.items() if name in stored}
    free = dict.fromkeys(stored)
    for key in found.values():
        del free[key]
    for at, name in () if strict else wanted.items():
        if at not in found and (prefix := _prefix_before(name, free)):
            for other, other_name in wanted.items():
                if other not in found and prefix + other_name in free:
                    found[other] = prefix + other_name
                    del free[prefix + other_name]
    return found


def _prefix_before(name: str, keys: Iterable[str]) -> str | None:
    """The shortest that ends in a dot, or else in another mark: `11.weight` is no `1.weight`."""
    prefixes = (key.removesuffix(name) for key in keys if key.endswith(name) and key != name)
    marked = (prefix for prefix in prefixes if not prefix[-1].isalnum())
    return min(marked, key=lambda prefix: (prefix[-1] != ".", len(prefix)), default=None)


def _with_namesakes(found: Mapping[int, str], names: Sequence[str]) -> dict[int, str]:
    """A parameter that has another's name and no key of its own, as a clone may, shares a key."""
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    shared = {at: found[first[x]] for at, x in enumerate(names) if first[x] in found}
    if keys := sorted({key for at, key in shared.items() if at not in found}):
        notice(f"several parameters have one name, and each is given {', '.join(keys)}")
    return shared | dict(found)
