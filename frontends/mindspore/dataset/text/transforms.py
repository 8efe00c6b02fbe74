"""Transforms of strings and of rows of tokens."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.text import tokenizers
from gradloom.frontends.mindspore.dataset.text.tokenizers import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.text.tokenizers import (
    TextTensorOperation,
    form_of,
    pattern_of,
)
from gradloom.frontends.mindspore.dataset.text.utils import NormalizeForm, Vocab, ids_of
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Transform
from gradloom.frontends.mindspore.dataset.transforms.transforms import numpy_type
from gradloom.runtime.data import splitting

__all__ = [
    "AddToken",
    "CaseFold",
    "Lookup",
    "Ngram",
    "NormalizeUTF8",
    "RegexReplace",
    "SlidingWindow",
    "ToNumber",
    "Truncate",
    "TruncateSequencePair",
]
__all__ += tokenizers.__all__

__getattr__ = refuse_others(__name__)


class _EachString(TextTensorOperation):
    _dtype: Any = str

    def apply(self, value: Array) -> Array:
        results = [self._change(text) for text in value.ravel().tolist()]
        return np.array(results, self._dtype).reshape(value.shape)

    @abstractmethod
    def _change(self, text: str) -> Any: ...


def _number_type(data_type: Any) -> np.dtype[Any]:
    dtype = numpy_type(data_type)
    if dtype.kind not in "iufb":
        raise bad_type(f"data_type must be a type of number, not {data_type}")
    return dtype


class Lookup(_EachString):
    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = np.int32
    ) -> None:
        self.vocab, self._ids, self._dtype = vocab, ids_of(vocab), _number_type(data_type)
        if unknown_token is not None and unknown_token not in self._ids:
            raise bad_usage(f"the unknown_token {unknown_token!r} is not in the vocabulary")
        self.unknown_token = unknown_token

    def _change(self, text: str) -> int:
        if text in self._ids:
            return self._ids[text]
        if self.unknown_token is None:
            raise DataError(f"{text!r:.80} is not in the vocabulary, and there is no unknown_token")
        return self._ids[self.unknown_token]


class ToNumber(_EachString):
    """An integer type drops a fraction."""

    def __init__(self, data_type: Any) -> None:
        self._dtype = _number_type(data_type)

    def _change(self, text: str) -> float:
        try:
            number = float(text)
            if self._dtype.kind not in "iu":
                return number
            whole = int(text) if text.strip().lstrip("+-").isdigit() else int(number)
        except (ValueError, OverflowError):
            raise DataError(f"cannot read {text!r:.80} as {self._dtype}") from None
        if not np.iinfo(self._dtype).min <= whole <= np.iinfo(self._dtype).max:
            raise DataError(f"{text!r:.80} is out of the range of {self._dtype}")
        return whole


class CaseFold(_EachString):
    def _change(self, text: str) -> str:
        return splitting.folded(text)


class NormalizeUTF8(_EachString):
    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        self._form = form_of(normalize_form)

    def _change(self, text: str) -> str:
        return unicodedata.normalize(self._form, text) if self._form else text


class RegexReplace(_EachString):
    """In `replace`, `$1` or `${name}` is a group, and a backslash escapes what follows."""

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self._pattern = pattern_of(pattern)
        self._template = re.sub(r"\$(\d)|\$\{(\w+)\}|\\(.)", _in_python, replace)
        self._count = 0 if arguments.flag("replace_all", replace_all) else 1

    def _change(self, text: str) -> str:
        return self._pattern.sub(self._template, text, self._count)


def _in_python(found: re.Match[str]) -> str:
    return found[3].replace("\\", r"\\") if found[3] else rf"\g<{found[1] or found[2]}>"


class AddToken(TextTensorOperation):
    def __init__(self, token: str, begin: bool = True) -> None:
        if not isinstance(token, str):
            raise bad_type(f"token must be a string, not {token!r}")
        self.token, self.begin = token, arguments.flag("begin", begin)

    def apply(self, value: Array) -> Array:
        added = np.full((*_rows("AddToken", value, 2).shape[:-1], 1), self.token)
        return np.concatenate([added, value] if self.begin else [value, added], -1)


class Ngram(TextTensorOperation):
    """A pad is a token and how many of it to add, which is never so many as to fill a gram."""

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        self.sizes = [arguments.integer("n", size) for size in np.atleast_1d(n).tolist()]
        self._left, self._right = (
            [token] * arguments.integer("a pad's width", width, 0)
            for token, width in (left_pad, right_pad)
        )
        self.separator = separator

    def apply(self, value: Array) -> Array:
        tokens, grams = _rows("Ngram", value, 1).tolist(), []
        for size in self.sizes:
            row = self._left[: size - 1] + tokens + self._right[: size - 1]
            starts = range(len(row) - size + 1)
            grams += [self.separator.join(row[at : at + size]) for at in starts] or [""]
        return np.array(grams)


class SlidingWindow(Transform):
    def __init__(self, width: int, axis: int = 0) -> None:
        self.width = arguments.integer("width", width)
        self.axis = arguments.integer("axis", axis, -1, 0)

    def apply(self, value: Array) -> Array:
        if len(_rows("SlidingWindow", value, 1)) < self.width:
            return value[:0]
        return np.lib.stride_tricks.sliding_window_view(value, self.width).copy()


class Truncate(Transform):
    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = arguments.integer("max_seq_len", max_seq_len)

    def apply(self, value: Array) -> Array:
        return _rows("Truncate", value, 2)[..., : self.max_seq_len]


class TruncateSequencePair(Transform):
    """Shortens the longer of two rows, or else the second, until they fit together."""

    def __init__(self, max_length: int) -> None:
        self.max_length = arguments.integer("max_length", max_length, 0)

    def __call__(self, *values: Any) -> tuple[Array, Array]:
        return self.apply(values)

    def apply(self, value: Any) -> tuple[Array, Array]:
        if len(value) != 2:
            raise bad_value(f"TruncateSequencePair takes two columns, not {len(value)}")
        first, second = (_rows("TruncateSequencePair", np.array(row), 1) for row in value)
        second = second[: max(self.max_length // 2, self.max_length - len(first))]
        return first[: self.max_length - len(second)], second


def _rows(owner: str, value: Array, most_axes: int) -> Array:
    if not 1 <= value.ndim <= most_axes:
        raise DataError(f"{owner} takes a row of tokens, not an array of shape {value.shape}")
    return value
