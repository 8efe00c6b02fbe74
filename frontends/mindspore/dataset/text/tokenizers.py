"""Transforms that cut a string into a row of tokens."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from gradloom.compiler.errors import DataError, UnsupportedError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import at_script, bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.text.utils import (
    NormalizeForm,
    Vocab,
    as_strings,
    ids_of,
    to_bytes,
    to_str,
)
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Transform
from gradloom.runtime.data import splitting
from gradloom.runtime.data.splitting import TextSpan

__all__ = [
    "BasicTokenizer",
    "BertTokenizer",
    "PythonTokenizer",
    "RegexTokenizer",
    "UnicodeCharTokenizer",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
]


class TextTensorOperation(Transform):
    """Works on `str`. Given bytes, it takes them as UTF-8 and gives bytes."""

    def __call__(self, *values: Any) -> Any:
        if len(values) != 1:
            raise DataError(f"{type(self).__name__} takes one column, not {len(values)}")
        given = as_strings(type(self).__name__, values[0])
        result = self.apply(to_str(given))
        first, *others = result if isinstance(result, tuple) else (result,)
        if given.dtype.kind == "S" and first.dtype.kind == "U":
            first = to_bytes(first)
        return (first, *others) if others else first


def pattern_of(text: str) -> re.Pattern[str]:
    try:
        return splitting.compile_icu(text)
    except re.error as error:
        raise bad_value(f"the pattern {text!r} is not valid: {error.msg}") from None
    except UnsupportedError as error:
        raise UnsupportedError(at_script(str(error))) from None


def form_of(form: NormalizeForm) -> splitting.Form | None:
    return cast(splitting.Form, NormalizeForm(form).name) if form else None


class _Tokenizer(TextTensorOperation):
    """`with_offsets` adds two columns: each token's first byte, and the one after its last."""

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = arguments.flag("with_offsets", with_offsets)

    def apply(self, value: Array) -> Any:
        tokens, starts, ends = zip(*list(self._spans(value)) or [TextSpan("", 0, 0)], strict=True)
        if not self.with_offsets:
            return np.array(tokens)
        return np.array(tokens), np.array(starts, np.uint32), np.array(ends, np.uint32)

    def _spans(self, value: Array) -> Iterable[TextSpan]:
        if value.ndim:
            raise DataError(f"{type(self).__name__} takes one string, not shape {value.shape}")
        return self.split(value.item())

    @abstractmethod
    def split(self, text: str) -> Iterable[TextSpan]: ...


class UnicodeCharTokenizer(_Tokenizer):
    def split(self, text: str) -> Iterable[TextSpan]:
        return splitting.placed(text)


class RegexTokenizer(_Tokenizer):
    def __init__(
        self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False
    ) -> None:
        super().__init__(with_offsets)
        self._delimiter = pattern_of(delim_pattern)
        self._kept = pattern_of(keep_delim_pattern) if keep_delim_pattern else None

    def split(self, text: str) -> Iterable[TextSpan]:
        return splitting.split(text, self._delimiter, self._kept)


class WhitespaceTokenizer(RegexTokenizer):
    def __init__(self, with_offsets: bool = False) -> None:
        # Python alone counts the four information separators as space.
        super().__init__(r"[^\S\x1c-\x1f]+", "", with_offsets)


class BasicTokenizer(_Tokenizer):
    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self.lower_case = arguments.flag("lower_case", lower_case)
        self.keep_whitespace = arguments.flag("keep_whitespace", keep_whitespace)
        self.preserve_unused_token = arguments.flag("preserve_unused_token", preserve_unused_token)
        self._form = form_of(normalization_form)

    def split(self, text: str) -> Iterable[TextSpan]:
        return splitting.bert_words(
            text,
            lower_case=self.lower_case,
            form=self._form,
            keep_markers=self.preserve_unused_token,
            keep_spaces=self.keep_whitespace,
        )


class WordpieceTokenizer(_Tokenizer):
    """Takes a word or a row of them. An empty `unknown_token` leaves an unknown word as it is."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self.vocab, self._known = vocab, ids_of(vocab)
        self.suffix_indicator, self.unknown_token = suffix_indicator, unknown_token
        self.max_bytes_per_token = arguments.integer("max_bytes_per_token", max_bytes_per_token, 0)

    def _spans(self, value: Array) -> Iterable[TextSpan]:
        if value.ndim > 1:
            raise DataError(f"WordpieceTokenizer takes a row of words, not shape {value.shape}")
        return [piece for word in value.ravel().tolist() for piece in self.split(word)]

    def split(self, text: str) -> Iterable[TextSpan]:
        return [piece for word in splitting.placed([text]) for piece in self.pieces(word)]

    def pieces(self, word: TextSpan) -> list[TextSpan]:
        unknown = self.unknown_token or word.text
        if word.end - word.start > self.max_bytes_per_token:
            return [TextSpan(unknown, word.start, word.start + len(unknown.encode()))]
        pieces = splitting.word_pieces(word, self._known, self.suffix_indicator)
        return pieces or [word._replace(text=unknown)]


class BertTokenizer(BasicTokenizer):
    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(
            lower_case, keep_whitespace, normalization_form, preserve_unused_token, with_offsets
        )
        self._words = WordpieceTokenizer(
            vocab, suffix_indicator, max_bytes_per_token, unknown_token
        )

    def split(self, text: str) -> Iterable[TextSpan]:
        return [piece for word in super().split(text) for piece in self._words.pieces(word)]


class PythonTokenizer:
    """A script's own function from a string to its tokens."""

    random = False

    def __init__(self, tokenizer: Callable[[str], Any]) -> None:
        (self.tokenizer,) = arguments.callables("tokenizer", [tokenizer])

    def __call__(self, value: Any) -> Array:
        strings = to_str(as_strings("PythonTokenizer", value))
        rows = [self.tokenizer(text) for text in strings.ravel().tolist()]
        return np.array(rows if strings.ndim else rows[0])
