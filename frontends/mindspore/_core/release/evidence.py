"""A sign of the release that a program was written for, and how signs are weighed."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class Strength(IntEnum):
    LIKELY = 1
    """A name that the other major release had only at the border between the two."""
    EXCLUSIVE = 2
    PINNED = 3


class Evidence(NamedTuple):
    major: int
    strength: Strength
    subject: str
    """The name or the pin. One that is used twice counts once."""
    reason: str
    """A clause that starts with the file and line."""


def weigh(found: Sequence[Evidence]) -> tuple[Evidence, Evidence | None]:
    """The deciding evidence, and the best against it.

    The strongest kind decides. Within a kind the side with more subjects wins, and 1 wins a tie.
    """

    def rank(item: Evidence) -> tuple[int, int, int]:
        return item.strength, len(subjects[item.major, item.strength]), -item.major

    subjects: dict[tuple[int, int], set[str]] = {}
    for item in found:
        subjects.setdefault((item.major, item.strength), set()).add(item.subject)
    best = max(found, key=rank)
    return best, max((x for x in found if x.major != best.major), key=rank, default=None)
