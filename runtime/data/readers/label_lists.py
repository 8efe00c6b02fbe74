"""Text files that give images their classes or attributes: manifests, and CelebA's lists."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.runtime.data.readers.annotated import Annotated
from gradloom.runtime.data.readers.json_values import blaming, member, parse_json
from gradloom.runtime.data.readers.text import line_fault, read_lines

MANIFEST_USAGES = ("train", "eval", "inference")
CELEBA_PARTS = {"train": "0", "valid": "1", "test": "2"}
_ATTRIBUTES = {"1": 1, "+1": 1, "-1": 0, "0": 0}


def read_manifest(
    path: Path, usage: str, classes: Mapping[str, int] | None
) -> tuple[list[Annotated], dict[str, int]]:
    """A JSON object on each line. An image of several classes has a list of labels."""
    found = []
    for number, line in read_lines(path):
        if not line.strip():
            continue
        with blaming(f"{path}, line {number}"):
            entry = parse_json(line.rstrip())
            own_usage = member(entry, "usage", str).strip().lower()
            if own_usage not in MANIFEST_USAGES:
                notice(f"{path}: lines with the unknown usage {own_usage!r:.40} are passed over")
            if own_usage == usage:
                names = [member(item, "name", str) for item in member(entry, "annotation", list)]
                found.append((member(entry, "source", str), names))
    present = sorted({name for _, names in found for name in names})
    labels = dict(classes or {name: label for label, name in enumerate(present)})
    rows, working_folder = [], os.getcwd()
    for source, names in found:
        if own := [labels[name] for name in names if name in labels]:
            label = np.array(own if len(own) > 1 else own[0], np.int32)
            rows.append(Annotated((os.path.join(working_folder, source),), (label,)))
    return rows, labels


def read_celeba(folder: Path, usage: str, endings: Collection[str]) -> list[Annotated]:
    """The attribute list has a count, the attributes' names, and then a line for each image."""
    path = folder / "list_attr_celeba.txt"
    lines = ((number, line.split()) for number, line in read_lines(path) if line.strip())
    (number, count), (_, attributes) = next(lines, (1, [])), next(lines, (2, []))
    if len(count) != 1 or not (count[0].isdecimal() and len(count[0]) < 19):
        raise line_fault(path, number, "expected the number of images")
    rows = []
    for number, (name, *words) in lines:
        if len(words) != len(attributes) or not _ATTRIBUTES.keys() >= set(words):
            wanted = f"a file's name and {len(attributes)} attributes, each 1 or -1"
            raise line_fault(path, number, f"expected {wanted}")
        rows.append((name, np.array([_ATTRIBUTES[word] for word in words], np.uint32)))
    if len(rows) < int(count[0]):
        raise DataError(f"{path} is cut short: it lists {len(rows)} of {count[0]} images")
    chosen = None if usage == "all" else _part(folder / "list_eval_partition.txt", usage)
    lowered = tuple(ending.lower() for ending in endings) or ("",)
    return [
        Annotated((f"{folder}/{name}",), (values,))
        for name, values in rows
        if name.lower().endswith(lowered) and (chosen is None or name in chosen)
    ]


def _part(path: Path, usage: str) -> set[str]:
    names = set()
    for number, line in read_lines(path):
        words = line.split()
        if words and (len(words) != 2 or words[1] not in CELEBA_PARTS.values()):
            raise line_fault(path, number, "expected a file's name and then 0, 1 or 2")
        if words and words[1] == CELEBA_PARTS[usage]:
            names.add(words[0])
    return names
