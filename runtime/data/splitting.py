"""Cutting text into tokens."""

import re
import sys
import unicodedata
from collections.abc import Container, Iterable, Iterator
from functools import cache
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from gradloom.compiler.errors import UnsupportedError

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_IDEOGRAPHS = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
)
_IGNORABLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]"
)
"""What Unicode's case folding removes, as it does not show."""
_MARKERS = r"\[(?:CLS|SEP|UNK|PAD|MASK)\]"
_IS_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]").match


class TextSpan(NamedTuple):
    """A token, and where it lies in the UTF-8 bytes of its text."""

    text: str
    start: int
    end: int


def placed(parts: Iterable[str]) -> Iterator[TextSpan]:
    """For parts that make up a text between them."""
    end = 0
    for part in filter(None, parts):
        start, end = end, end + len(part.encode())
        yield TextSpan(part, start, end)


def split(text: str, delimiter: re.Pattern[str], kept: re.Pattern[str] | None) -> list[TextSpan]:
    """What lies between delimiters, and those delimiters that `kept` matches."""
    cuts = [0, *(at for found in delimiter.finditer(text) for at in found.span()), len(text)]
    parts = [(text[a:b], number % 2) for number, (a, b) in enumerate(pairwise(cuts)) if a < b]
    spans = placed(part for part, _ in parts)
    return [
        span
        for span, (part, is_delimiter) in zip(spans, parts, strict=True)
        if not is_delimiter or (kept and kept.fullmatch(part))
    ]


def folded(text: str) -> str:
    """Unicode's NFKC_Casefold."""
    lower = unicodedata.normalize("NFKC", _IGNORABLE.sub("", text)).casefold()
    return unicodedata.normalize("NFKC", lower)


def bert_words(
    text: str, *, lower_case: bool, form: Form | None, keep_markers: bool, keep_spaces: bool
) -> list[TextSpan]:
    """Words, and each mark of punctuation and each ideograph. Offsets are in the cleaned text."""
    markers = rf"({_MARKERS}|\[unused\d+\])" if keep_markers else "(?!)"
    parts: list[str] = []
    if form and not lower_case:
        text = unicodedata.normalize(form, text)
    for number, stretch in enumerate(re.split(markers, text)):
        if number % 2:
            parts.append(stretch)
            continue
        cleaned = "".join(map(_visible, _plain_letters(stretch) if lower_case else stretch))
        for kind, run in groupby(cleaned, _kind):
            letters = "".join(run)
            parts += letters if kind == "single" else [letters]
    return [span for span in placed(parts) if keep_spaces or not span.text.isspace()]


def _plain_letters(text: str) -> str:
    parts = unicodedata.normalize("NFD", folded(text))
    return "".join(part for part in parts if unicodedata.category(part) != "Mn")


@cache
def _visible(character: str) -> str:
    return " " if unicodedata.category(character) in ("Cc", "Cf") else character


@cache
def _kind(character: str) -> str:
    if character.isspace():
        return "space"
    is_sign = character.isascii() and not character.isalnum()
    if is_sign or _IS_IDEOGRAPH(character) or unicodedata.category(character)[0] == "P":
        return "single"
    return "word"


def word_pieces(word: TextSpan, known: Container[str], prefix: str) -> list[TextSpan] | None:
    """The longest known piece at each step, if that gets to the word's end."""
    pieces: list[TextSpan] = []
    rest, start = word.text, word.start
    while rest:
        lead = prefix if pieces else ""
        size = next((n for n in range(len(rest), 0, -1) if lead + rest[:n] in known), 0)
        if not size:
            return None
        end = start + len(rest[:size].encode())
        pieces.append(TextSpan(lead + rest[:size], start, end))
        rest, start = rest[size:], end
    return pieces


def compile_icu(pattern: str) -> re.Pattern[str]:
    r"""Adds ICU's `\p{...}`, `\x{...}` and `(?<name>...)` to Python's syntax."""
    in_class = False

    def translate(found: re.Match[str]) -> str:
        nonlocal in_class
        if name := found["name"]:
            ranges = _ranges_of(name, found["sign"] == "p")
            return ranges if in_class else f"[{ranges}]"
        if code := found["code"]:
            return re.escape(chr(int(code, 16)))
        if in_class and found[0] in ("[", "&&", "--"):
            raise UnsupportedError(f"Gradloom does not support sets within sets, as in {pattern}")
        in_class = found[0] == "[" or (in_class and found[0] != "]")
        return "(?P<" if found[0] == "(?<" and not in_class else found[0]

    special = r"\\(?P<sign>[pP])\{(?P<name>\w+)\}|\\x\{(?P<code>[\da-fA-F]+)\}|\\.|[][]|&&|--"
    return re.compile(re.sub(special + r"|\(\?<(?=\w)", translate, pattern))


@cache
def _ranges_of(name: str, wanted: bool) -> str:
    """The inside of a character class, for a general category or `Han`."""
    if name == "Han" and wanted:
        return "\u2e80-\u2fd5\u3005\u3007\u3021-\u3029\u3038-\u303b" + _IDEOGRAPHS
    if not re.fullmatch("L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cfson]?", name):
        raise UnsupportedError(f"Gradloom does not support the Unicode property {name}")
    ranges, start = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        if category.startswith(name) == wanted:
            ranges.append(rf"\U{start:08x}-\U{end - 1:08x}")
        start = end
    return "".join(ranges)
