"""Rows for elementwise functions, most of whose names have their namespace's usual signature."""

from collections.abc import Iterator

from gradloom.frontends.mindspore._api.spellings import Meaning, expose

_UNARY = {"numpy": "(x, dtype=None)", "method": "()", "nn": "(x)", "": "(input)"}
_BINARY = {"numpy": "(x1, x2, dtype=None)", "method": "(other)", "": "(input, other)"}


def _spelled(text: str, operands: str) -> Iterator[str]:
    for part in text.split(";"):
        if "(" in part:
            yield part
        else:
            yield from (name + "()" * name[0].isupper() + operands for name in part.split())


def _expose(meaning: Meaning, usual: dict[str, str], in_place: bool, texts: dict[str, str]) -> None:
    full = {key: ";".join(_spelled(text, usual.get(key, usual[""]))) for key, text in texts.items()}
    expose(meaning, simple=True, in_place=in_place, updates=0, **full)


def unary(meaning: Meaning, *, in_place: bool = False, **texts: str) -> None:
    """As `expose`, but a spelling may be just names, with spaces between them."""
    _expose(meaning, _UNARY, in_place, texts)


def binary(meaning: Meaning, *, in_place: bool = False, **texts: str) -> None:
    """As `unary`, for two operands."""
    _expose(meaning, _BINARY, in_place, texts)
