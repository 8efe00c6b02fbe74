"""ImageDeserializer: map files, channel order, crop, scale and a mean file."""
# reference: model

import os

import cntk.io.transforms as xforms
import numpy as np
from cntk.io import ImageDeserializer, MinibatchSource, StreamDef, StreamDefs
from PIL import Image
from probe import record, record_error

os.makedirs("set/images")
for index, (height, width) in enumerate([(8, 12), (11, 7), (8, 8)]):
    pixels = np.random.RandomState(index).randint(256, size=(height, width, 3)).astype(np.uint8)
    Image.fromarray(pixels).save("set/images/%d.bmp" % index)
with open("set/map.txt", "w") as file:
    file.write(
        "set/images/0.bmp\t2\n.../images/1.bmp\t0\nset/images/2.bmp\t3\n"
    )  # "..." is the map file's folder
with open("set/mean.xml", "w") as file:
    file.write(
        '<?xml version="1.0" ?>\n<opencv_storage>\n<Channel>3</Channel>\n<Row>4</Row>\n<Col>4</Col>\n'
        '<MeanImg type_id="opencv-matrix">\n<rows>1</rows>\n<cols>48</cols>\n<dt>f</dt>\n'
        "<data>%s</data>\n</MeanImg>\n</opencv_storage>\n"
        % " ".join("%e" % (2.5 * i) for i in range(48))
    )


def read(transforms, classes=4, count=3):
    source = MinibatchSource(
        ImageDeserializer(
            "set/map.txt",
            StreamDefs(
                features=StreamDef(field="image", transforms=transforms),
                labels=StreamDef(field="label", shape=classes),
            ),
        ),
        randomize=False,
    )
    batch = source.next_minibatch(count)
    return batch[source.streams.features].asarray(), batch[source.streams.labels]


images, labels = read([xforms.crop("center", crop_size=4), xforms.scale(4, 4, 3)])
record("crop_size", images)
record("labels/sparse", labels.is_sparse)
record("labels/values", labels.asarray())
record(
    "mean",
    read([xforms.crop("center", crop_size=4), xforms.scale(4, 4, 3), xforms.mean("set/mean.xml")])[
        0
    ],
)
record("nearest", read([xforms.scale(width=5, height=6, channels=3, interpolations="nearest")])[0])

# Scaling works on bytes in fixed point, so a grey level may be rounded either way.
for name, transforms in [
    ("fill", [xforms.scale(width=5, height=6, channels=3, interpolations="linear")]),
    ("enlarge", [xforms.scale(16, 14, 3)]),
    ("side_ratio", [xforms.crop("center", side_ratio=0.8), xforms.scale(5, 5, 3)]),
    ("crop_mode", [xforms.scale(5, 5, 3, scale_mode="crop")]),
    ("pad_value", [xforms.scale(9, 9, 3, scale_mode="pad", pad_value=114)]),
    ("pad_by_repeating", [xforms.scale(9, 9, 3, scale_mode="pad")]),
]:
    images = read(transforms)[0]
    record(name, images, rtol=0, atol=1.01)
    record(name + "/whole_numbers", bool(np.all(images == np.round(images))))

# A random crop is some window of the first image, mirrored or not, and varies from sweep to sweep.
first = np.asarray(Image.open("set/images/0.bmp"))[:, :, ::-1].transpose(2, 0, 1)
windows = {
    (top, left, step): first[:, top : top + 6, left : left + 6][:, :, ::step]
    for top in range(3)
    for left in range(7)
    for step in (1, -1)
}
crops = read(
    [xforms.crop("randomside", side_ratio=0.8, jitter_type="uniratio"), xforms.scale(6, 6, 3)],
    count=300,
)[0]
found = [
    key for crop in crops[::3, 0] for key, window in windows.items() if np.array_equal(crop, window)
]
record("random/all_are_windows", len(found))
record("random/tops_and_mirrors", [len({key[0] for key in found}), len({key[2] for key in found})])

record_error("label_too_large", lambda: read([xforms.scale(4, 4, 3)], classes=3))
