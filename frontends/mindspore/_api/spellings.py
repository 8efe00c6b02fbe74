"""The table of public names. docs/internals/api.md describes its notation.

Every script loads all rows and calls few, so a row is only split into its names here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Meaning = Callable[..., Any]
_Meaning = TypeVar("_Meaning", bound=Meaning)

NAMESPACES = {
    "ops": "ops",
    "method": "Tensor",
    "numpy": "numpy",
    "numpy_fft": "numpy.fft",
    "scipy_fft": "scipy.fft",
    "scipy_linalg": "scipy.linalg",
    "nn": "nn",
    "mint": "mint",
    "mint_linalg": "mint.linalg",
    "mint_special": "mint.special",
    "mint_functional": "mint.nn.functional",
    "mint_nn": "mint.nn",
}
"""By the keyword that `expose` has for each."""


class Spelling(NamedTuple):
    """One signature of one public name."""

    namespace: str
    name: str
    text: str
    """From the opening parenthesis on."""
    meaning: Meaning
    tag: str
    """Is "1" or "2" if the releases read one call differently, or "also" if none records it."""
    hints: str
    is_simple: bool
    is_in_place: bool
    updates: int

    @property
    def is_class(self) -> bool:
        return self.name[0].isupper() and ")(" in self.text.partition("->")[0]

    @property
    def is_loss(self) -> bool:
        return "reduction" in self.text or "Loss" in self.name or "CrossEntropy" in self.name


SPELLINGS: dict[str, dict[str, list[Spelling]]] = {name: {} for name in NAMESPACES.values()}
"""By namespace and name, the overloads in the order in which they are tried."""


def expose(
    meaning: Meaning,
    *,
    hints: str = "",
    simple: bool = False,
    in_place: bool = False,
    updates: int = 0,
    **texts: str,
) -> None:
    """Give a meaning its names. Each text is spellings with semicolons between them.

    `hints` names the parameters that cannot change a result. `simple` says that the meaning's ops
    follow from its arguments alone, so that an eager call may skip it where it comes to one op.
    `in_place` stores the result in the first operand, as a name that ends in `_` always does.
    `updates` stores that many results, each in the argument at its place in the meaning.
    """
    for keyword, text in texts.items():
        namespace = NAMESPACES[keyword]
        for spelling in text.split(";"):
            head, _, rest = spelling.partition("(")
            tag, _, names = head.strip().rpartition(":")
            for name in names.replace("|", " ").split():
                stores = in_place or (name.endswith("_") and namespace not in ("ops", "numpy"))
                SPELLINGS[namespace].setdefault(name, []).append(
                    Spelling(
                        namespace, name, f"({rest}", meaning, tag, hints, simple, stores, updates
                    )
                )


def on_tensors(meaning: _Meaning) -> _Meaning:
    """Marks a meaning that takes and gives the script's own objects, and not graph values."""
    vars(meaning)["is_on_tensors"] = True
    return meaning


def compiled(meaning: _Meaning) -> _Meaning:
    """Marks a meaning that holds a loop, which only a graph can run, so eager calls compile."""
    vars(meaning)["is_compiled"] = True
    return meaning
