"""PASCAL VOC's folders."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from gradloom.runtime.data.readers.annotated import Annotated
from gradloom.runtime.data.readers.json_values import blaming, number_list
from gradloom.runtime.data.readers.text import line_fault, read_lines, read_xml

_MOST_BYTES = 64 << 20


class VocObject(NamedTuple):
    name: str
    box: list[float]
    """Left, top, width and height."""
    difficult: float
    truncated: float


def read_voc_masks(folder: Path, listing: Path) -> list[Annotated]:
    return [
        Annotated((_image(folder, name), f"{folder}/SegmentationClass/{name}.png"), ())
        for _, name in _names(listing)
    ]


def read_voc_boxes(
    folder: Path, listing: Path, classes: Mapping[str, int] | None
) -> tuple[list[Annotated], dict[str, int]]:
    """The images with an object of `classes`, which by default are all, numbered as sorted."""
    found = []
    for line, name in _names(listing):
        path = folder / "Annotations" / f"{name}.xml"
        if len(name) > 200 or not path.is_file():
            raise line_fault(listing, line, f"there is no file {path}")
        found.append((name, path, _objects(path)))
    present = sorted({item.name for _, _, objects in found for item in objects})
    labels = dict(classes or {name: label for label, name in enumerate(present)})
    rows = []
    for name, path, objects in found:
        if kept := [item for item in objects if item.name in labels]:
            with blaming(path):
                columns = (
                    np.array([number_list("bndbox", item.box, np.float32) for item in kept]),
                    number_list("label", [labels[item.name] for item in kept], np.uint32)[:, None],
                    number_list("difficult", [item.difficult for item in kept], np.uint32)[:, None],
                    number_list("truncated", [item.truncated for item in kept], np.uint32)[:, None],
                )
            rows.append(Annotated((_image(folder, name),), columns))
    return rows, labels


def _image(folder: Path, name: str) -> str:
    return f"{folder}/JPEGImages/{name}.jpg"


def _names(listing: Path) -> list[tuple[int, str]]:
    return [(number, line.strip()) for number, line in read_lines(listing) if line.strip()]


def _objects(path: Path) -> list[VocObject]:
    objects = []
    for number, element in enumerate(read_xml(path, _MOST_BYTES, "XML").findall("object"), 1):
        with blaming(f"{path}, object {number}"):
            objects.append(_object(element))
    return objects


def _object(element: Element) -> VocObject:
    name = element.findtext("name", "").strip()
    if not name:
        raise ValueError("<name> is missing")
    corners = [_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    left, top, right, bottom = corners
    if not (0 <= left < right and 0 <= top < bottom):
        raise ValueError(f"the box {corners} is empty or lies outside the image")
    flags = (_number(element, tag, "0") for tag in ("difficult", "truncated"))
    return VocObject(name, [left, top, right - left, bottom - top], *flags)


def _number(element: Element, tag: str, default: str = "") -> float:
    text = element.findtext(tag, "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"expected a number in <{tag}>, not {text!r:.60}") from None
