"""COCO's annotation files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.annotated import Annotated, stacked_rows
from gradloom.runtime.data.readers.json_values import blaming, member, number_list, read_json

_MOST_BYTES = 4 << 30
COCO_COLUMNS = {
    "Detection": ("bbox", "category_id", "iscrowd"),
    "Stuff": ("segmentation", "iscrowd"),
    "Keypoint": ("keypoints", "num_keypoints"),
    "Panoptic": ("bbox", "category_id", "iscrowd", "area"),
    "Captioning": ("captions",),
}


def read_coco(folder: Path, path: Path, task: str) -> tuple[list[Annotated], dict[str, list[int]]]:
    """The images that have annotations, in the file's order, and what each category's name means.

    That is its id, and for the panoptic task also whether it is a thing.
    """
    top, columns = read_json(path, _MOST_BYTES), COCO_COLUMNS[task]
    with blaming(path):
        images, annotations = member(top, "images", list), member(top, "annotations", list)
        categories = member(top, "categories", list) if "category_id" in columns else []
    classes = {}
    for number, category in enumerate(categories, 1):
        with blaming(f"{path}, category {number}"):
            keys = ("id", "isthing") if task == "Panoptic" else ("id",)
            classes[member(category, "name", str)] = [member(category, key, int) for key in keys]
    objects: dict[int | str, list[Any]] = defaultdict(list)
    for number, annotation in enumerate(annotations, 1):
        with blaming(f"{path}, annotation {number}"):
            parts = (
                member(annotation, "segments_info", list) if task == "Panoptic" else [annotation]
            )
            objects[member(annotation, "image_id", int, str)] += parts
    rows = []
    for number, image in enumerate(images, 1):
        with blaming(f"{path}, image {number}"):
            key, name = member(image, "id", int, str), member(image, "file_name", str)
        if own := objects.get(key):
            with blaming(f"{path}, an annotation of image {key!r:.60}"):
                values = tuple([_column(column, own) for column in columns])
            rows.append(Annotated((f"{folder}/{name}",), values))
    return rows, classes


def _column(name: str, objects: list[Any]) -> Array:
    if name == "captions":
        return np.array([[member(item, "caption", str)] for item in objects])
    values = [member(item, name) for item in objects]
    if name == "segmentation":
        values = [outline for value in values for outline in _outlines(value)]
    elif name == "bbox" and not all(isinstance(box, list) and len(box) == 4 for box in values):
        raise ValueError(f"each 'bbox' must be a list of four numbers: {values!r:.100}")
    if name in ("segmentation", "bbox", "keypoints"):
        return stacked_rows([number_list(name, value, np.float32) for value in values])
    return number_list(name, values, np.uint32)[:, None]


def _outlines(segmentation: Any) -> list[Any]:
    """An object's polygons, or the run lengths of a crowd's mask."""
    return (
        segmentation if isinstance(segmentation, list) else [member(segmentation, "counts", list)]
    )
