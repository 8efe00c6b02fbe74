"""Says, of an error that a dropped spelling caused, which version of the library to install."""

import re

from gradloom.frontends.common.script.dropped_spellings import LOST, RESTORED, Lost

_NOT_RESTORED = "Gradloom restores it only for your own code, and not under --no-old-spellings"
_REFUSALS = {
    "numpy:fromstring": "binary mode of fromstring",
    "numpy:ndarray.__float__": "only 0-dimensional arrays can be converted",
    "numpy:ndarray.__int__": "only 0-dimensional arrays can be converted",
    "yaml:load": r"\bload\(\) missing 1 required positional argument: 'Loader'",
    "yaml:load_all": r"\bload_all\(\) missing 1 required positional argument: 'Loader'",
}
_UNSAFE_YAML = "could not determine a constructor for the tag 'tag:yaml.org,2002:python/"


def advice_for(message: str) -> str | None:
    if _UNSAFE_YAML in message:
        return "yaml.load with no loader gets the safe one. If you trust the file, name a Loader"
    for row in RESTORED:
        if re.search(_REFUSALS[row.path], message) if row.use else _misses(message, row.dotted):
            return f"{row.drop} dropped {row}. {_NOT_RESTORED}. {row.drop.remedy()}"
    found = (
        x for x in LOST if (re.search(x.error, message) if x.error else _misses(message, x.what))
    )
    return next(map(advice_on, found), None)


def advice_on(row: Lost) -> str:
    return ". ".join(
        filter(None, [f"{row.drop} dropped {row.what}", row.drop.remedy(), row.instead])
    )


def _misses(message: str, dotted: str) -> bool:
    """Whether it is one of the ways in which Python and NumPy say that a name is not there."""
    owner, _, name = dotted.rpartition(".")
    forms = (
        f"No module named '{dotted}'",
        f"module '{owner}' has no attribute '{name}'",
        f"'{owner}' object has no attribute '{name}'",
        f"'{owner.rpartition('.')[2]}' object has no attribute '{name}'",
        f"cannot import name '{name}' from '{owner}'",
        f"`{dotted.replace('numpy.', 'np.')}` was removed",
        f"`{name}` was removed from the {owner.rpartition('.')[2]} class",
    )
    return any(form in message for form in forms)
