"""Makes several meanings of one that takes a rank, or a kind, as its first argument."""

import functools
from typing import Any

from gradloom.frontends.mindspore._api.spellings import Meaning


@functools.lru_cache(None, typed=True)
def variant(meaning: Meaning, first: Any) -> Meaning:
    """Each has its own samples, since no tensor suits them all."""
    fixed = functools.partial(meaning, first)
    vars(fixed).update(vars(meaning), __doc__=meaning.__doc__)
    vars(fixed).pop("__wrapped__", None)
    return fixed
