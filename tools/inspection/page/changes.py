"""What a pass did to a picture's nodes, and what it said."""

import re
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from gradloom.tools.inspection.page.picture import Picture, Record

_REMARK = re.compile(
    r"(?:(?P<file>.+?):(?P<line>\d+)(?: \(in (?P<scope>.*?)\))?: )?"
    r"(?:(?P<subject>(?:%.*? = )?\w+\((?:[^()\[]|\[[^\]]*\])*\)): )?(?P<reason>.*)",
    re.S,
)


@dataclass(frozen=True)
class Change:
    added: list[int]
    """Positions in the later picture."""
    removed: list[int]
    """Positions in the earlier one."""
    moved: int


def change(before: Picture, after: Picture) -> Change:
    unmatched: dict[str, deque[int]] = defaultdict(deque)
    for number, likeness in enumerate(before.likeness):
        unmatched[likeness].append(number)
    added, kept = [], []
    for number, likeness in enumerate(after.likeness):
        if unmatched[likeness]:
            kept.append(unmatched[likeness].popleft())
        else:
            added.append(number)
    removed = sorted(number for numbers in unmatched.values() for number in numbers)
    return Change(added, removed, len(kept) - _longest_rise(kept))


def _longest_rise(numbers: Sequence[int]) -> int:
    """The length of the longest increasing subsequence: the nodes that need not have moved."""
    ends: list[int] = []
    for number in numbers:
        place = bisect(ends, number)
        ends[place : place + 1] = [number]
    return len(ends)


def remark(text: str) -> Record:
    """In the parts that `PassContext.remark` joins, so that equal reasons can be grouped."""
    found = _REMARK.fullmatch(text)
    assert found, "every part is optional"
    place = f"{PurePath(found['file']).name}:{found['line']}" if found["file"] else ""
    return {part: found[part] or "" for part in ("scope", "subject", "reason")} | {"place": place}
