"""Writes the files that the dataset sources read. Runs on Python 3.6 and later."""

import io
import json
import os
import struct

import numpy as np
from PIL import Image


def write(path, content):
    os.makedirs(os.path.dirname(str(path)) or ".", exist_ok=True)
    with open(str(path), "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def picture(path, width, kind="JPEG"):
    file = io.BytesIO()
    Image.new("RGB", (width, 2)).save(file, kind)
    write(path, file.getvalue())


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRCS = [_crc_of_byte(byte) for byte in range(256)]


def _checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRCS[(crc ^ byte) & 255]
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(content, length=None):
    head = struct.pack("<Q", len(content) if length is None else length)
    return head + _checksum(head) + content + _checksum(content)


def _varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _feature(values):
    if values and isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return _field(2, _field(1, np.array(values, "<f4").tobytes()))
    return _field(3, _field(1, b"".join(map(_varint, values))))


def example(row):
    entries = (_field(1, name.encode()) + _field(2, _feature(row[name])) for name in row)
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def tfrecord(rows):
    return b"".join(frame(example(row)) for row in rows)


def coco(task="Detection"):
    def thing(number, image, category, outline=([1, 2, 3, 4, 5, 6],)):
        return {
            "id": number,
            "image_id": image,
            "category_id": category,
            "bbox": [1, 2.5, 3, number],
            "area": 7.5,
            "iscrowd": int(isinstance(outline, dict)),
            "segmentation": outline,
            "keypoints": [1, 2, number],
            "num_keypoints": 1,
            "caption": f"thing {number}",
        }

    crowd = {"counts": [1, 2, 3], "size": [2, 3]}
    things = [thing(1, 1, 5), thing(2, 3, 2, [[1, 2], [3, 4, 5, 6]]), thing(3, 1, 2, crowd)]
    if task == "Panoptic":
        things = [{"image_id": 1, "file_name": "1.png", "segments_info": things}]
    kinds = [("zebra", 5, 1), ("air", 2, 0)]
    top = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in (3, 1, 2)],
        "categories": [
            {"name": name, "id": number, "isthing": is_thing, "supercategory": "all"}
            for name, number, is_thing in kinds
        ],
        "annotations": things,
    }
    return json.dumps(top, indent=1)


def voc(*objects):
    """Each object is its name, and any more of its XML."""
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5.5</xmax><ymax>9</ymax></bndbox>"
    part = "<part><name>hand</name></part>"
    items = [f"<object><name>{name}</name>{more}{box}{part}</object>\n" for name, more in objects]
    return "".join(["<annotation>\n", *items, "</annotation>\n"])


def manifest(*entries):
    """Each entry is a path, a usage and the names of classes."""
    lines = []
    for path, usage, *names in entries:
        notes = [{"type": "modelarts/image_classification", "name": name} for name in names]
        lines.append(json.dumps({"source": path, "usage": usage, "annotation": notes}) + "\n")
    return "".join(lines)


ATTRIBUTES = "4\nBald Old Pale \n1.jpg -1  1 1\n2.jpg 1 -1 -1\n3.jpg 1 1 1\n4.jpg -1 -1 1\n"
PARTITION = "1.jpg 0\n2.jpg 1\n3.jpg 0\n4.jpg 2\n"
CLUE = {
    "id": 3,
    "idx": 4,
    "keyword": ["p", "qq"],
    "target": {"span1_index": 1, "span2_index": 2, "span1_text": "u", "span2_text": "v"},
}
_TEXTS = "sentence1 sentence2 sentence label label_desc label_des keywords abst text"
CLUE.update({key: f"{key} 好" for key in _TEXTS.split()})
