"""Run on MindSpore 2.10, this wrote kinds.mindrecord and its index."""

import numpy as np

SCHEMA = {
    "id": {"type": "int32"},
    "name": {"type": "string"},
    "score": {"type": "float32"},
    "big": {"type": "int64"},
    "image": {"type": "bytes"},
    "boxes": {"type": "int32", "shape": [-1, 2]},
    "wide": {"type": "int64", "shape": [7]},
    "pair": {"type": "float64", "shape": [2]},
}
ROWS = [
    {
        "id": at - 1,
        "name": "é" * (1 + 70 * at),
        "score": at / 4,
        "big": -(2**40) + at,
        "image": bytes([at, 7, 0]),
        "boxes": np.full((at + 1, 2), 200 * at - 129, np.int32),
        "wide": np.int64([127, -128, 128, -32769, 2**31, -(2**63), at]),
        "pair": np.float64([1 / 3, at]),
    }
    for at in range(3)
]


def write(writer):
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(SCHEMA, "kinds")
    writer.add_index(["id", "name"])
    writer.write_raw_data(ROWS)
    writer.commit()


if __name__ == "__main__":
    from mindspore.mindrecord import FileWriter

    write(FileWriter("kinds.mindrecord"))
