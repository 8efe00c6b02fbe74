"""What a name says about the release, from the table that benchmarks/record_names.py writes."""

import json
from functools import cache
from pathlib import Path

from gradloom.frontends.mindspore._core.release.evidence import Evidence, Strength


@cache
def _table() -> dict[str, dict[str, str]]:
    """By owner, then by the releases that have them, the names that only some releases have."""
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


@cache
def releases_with(name: str) -> frozenset[str]:
    """Empty for a name that says no more than its owner. A keyword is spelled `owner.keyword=`."""
    owner, _, last = name.rpartition(".")
    rows = _table().get(owner, {}).items()
    return frozenset(next((key.split() for key, names in rows if f" {last} " in f" {names} "), ()))


def evidence_of(name: str, place: str) -> Evidence | None:
    releases = releases_with(name)
    if not releases:
        return None
    early, current = bool(releases & {"1.0", "1.7"}), "2.10" in releases
    if not current and "2.0" not in releases:
        major, strength, fact = 1, Strength.EXCLUSIVE, "2.x lacks"
    elif not early and "1.10" not in releases:
        major, strength, fact = 2, Strength.EXCLUSIVE, "1.x lacks"
    elif early and not current:
        major, strength, fact = 1, Strength.LIKELY, "2.x has dropped"
    elif current and not early:
        # The last releases of 1.x brought in the style that 2.x's tutorials teach.
        major, strength, fact = 2, Strength.LIKELY, "came after 1.7"
    else:
        return None
    owner, _, last = name.rpartition(".")
    shown = f"{owner}({last})" if last.endswith("=") else name
    return Evidence(major, strength, name, f"{place} uses {shown}, which {fact}")
