"""Vocabularies, and strings as bytes."""

import enum
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data.readers.word_list import read_words

__all__ = ["NormalizeForm", "Vocab", "to_bytes", "to_str"]

__getattr__ = refuse_others(__name__)


class NormalizeForm(enum.IntEnum):
    NONE, NFC, NFKC, NFD, NFKD = range(5)


def to_str(array: Any, encoding: str = "utf8") -> Array:
    strings = as_strings("to_str", array)
    return np.char.decode(strings, encoding) if strings.dtype.kind == "S" else strings


def to_bytes(array: Any, encoding: str = "utf8") -> Array:
    strings = as_strings("to_bytes", array)
    return np.char.encode(strings, encoding) if strings.dtype.kind == "U" else strings


def as_strings(owner: str, value: Any) -> Array:
    array = np.asarray(value)
    if not array.size:
        return array.astype(str)
    if array.dtype.kind not in "SU":
        raise DataError(f"{owner} needs strings, not {array.dtype}")
    return array


class Vocab:
    """Words and their ids. One of the `from_` methods makes it."""

    def __init__(self, ids: Mapping[str, int] | None = None) -> None:
        self.ids = dict(ids or {})

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> "Vocab":
        if not isinstance(word_dict, Mapping):
            raise bad_type(f"word_dict must be a dict, not {type(word_dict).__name__}")
        words = _distinct("word_dict", list(word_dict))
        return cls({word: arguments.integer("an id", word_dict[word], 0) for word in words})

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> "Vocab":
        plain, special = _distinct("word_list", word_list), special_tokens or []
        special = _distinct("special_tokens", special)
        words = (
            special + plain if arguments.flag("special_first", special_first) else plain + special
        )
        return cls({word: at for at, word in enumerate(_distinct("the vocabulary", words))})

    @classmethod
    def from_file(
        cls,
        file_path: str | os.PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> "Vocab":
        most = None if vocab_size in (None, -1) else arguments.integer("vocab_size", vocab_size)
        words = read_words(Path(file_path), delimiter, most)
        return cls.from_list(words, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        columns: arguments.Names | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> "Vocab":
        """The commonest words first, and equally common ones in the order of their characters."""
        least, most = freq_range or (None, None)
        ends = least or 0, math.inf if most is None else most
        least, most = arguments.span("freq_range", ends, 0)
        limit = None if top_k is None else arguments.integer("top_k", top_k)
        counts: Counter[str] = Counter()
        for row in dataset.create_tuple_iterator(columns or None, 1, output_numpy=True):
            for column in row:
                counts.update(to_str(as_strings("a vocabulary", column)).ravel().tolist())
        ranked = sorted((-count, word) for word, count in counts.items() if least <= count <= most)
        if not ranked:
            raise bad_value(f"no word of the dataset occurs from {least} to {most} times")
        return cls.from_list([word for _, word in ranked[:limit]], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self.ids)

    def tokens_to_ids(self, tokens: Any) -> int | list[int]:
        """-1 for an unknown word. A list of one gives that one alone."""
        found = [self.ids.get(token, -1) for token in to_str(tokens).ravel().tolist()]
        return found[0] if len(found) == 1 else found

    def ids_to_tokens(self, ids: Any) -> str | list[str]:
        found = [self._words.get(arguments.integer("ids", at, 0), "") for at in np.ravel(ids)]
        return found[0] if len(found) == 1 else found

    @cached_property
    def _words(self) -> dict[int, str]:
        return {at: word for word, at in self.ids.items()}


def ids_of(vocab: Any) -> dict[str, int]:
    if not isinstance(vocab, Vocab):
        raise bad_type(f"vocab must be a Vocab, not {type(vocab).__name__}")
    return vocab.ids


def _distinct(name: str, words: Any) -> list[str]:
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        raise bad_type(f"{name} must be a list of strings, not {words!r:.80}")
    for word, count in Counter(words).most_common(1):
        if count > 1:
            raise bad_value(f"{name} has the word {word!r} twice")
    return list(words)
