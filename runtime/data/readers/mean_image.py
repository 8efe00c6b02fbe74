"""A mean image in OpenCV's XML."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.text import read_xml

_MOST_BYTES = 256 << 20


def read_mean_image(path: Path) -> Array:
    """float32 of (height, width, channels)."""
    root = read_xml(path, _MOST_BYTES, "OpenCV's XML")
    shape = tuple(_size(path, root, tag) for tag in ("Row", "Col", "Channel"))
    words = _text(path, root, "MeanImg/data").split()
    if len(words) != math.prod(shape):
        raise DataError(
            f"{path}: expected {math.prod(shape)} values for Row, Col and Channel of {shape}, "
            f"not {len(words)}"
        )
    return np.array([_number(path, word) for word in words], np.float32).reshape(shape)


def _text(path: Path, root: ElementTree.Element, tag: str) -> str:
    element = root.find(tag)
    if element is None:
        raise DataError(f"{path}: expected an element {tag} under <{root.tag}>")
    return "".join(element.itertext()).strip()


def _size(path: Path, root: ElementTree.Element, tag: str) -> int:
    text = _text(path, root, tag)
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise DataError(f"{path}: expected a positive whole number in <{tag}>, not {text[:40]!r}")
    return int(text)


def _number(path: Path, word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e38:
        raise DataError(f"{path}: expected a finite number in <data>, not {word[:40]!r}")
    return value
