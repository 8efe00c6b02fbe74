"""The transforms whose 1.0 form differs from the 2.x one."""
# reference: mindspore-1.0

import io

import mindspore.dataset as ds
import mindspore.dataset.vision.c_transforms as C
import mindspore.dataset.vision.py_transforms as P
import numpy as np
from mindspore.dataset.transforms.py_transforms import Compose
from PIL import Image
from probe import record

file = io.BytesIO()
Image.fromarray(np.random.RandomState(0).randint(0, 256, (17, 23, 3), np.uint8)).save(file, "PNG")
content = np.frombuffer(file.getvalue(), np.uint8)

for name, operations in {
    "longer_side_is_rounded": [C.Decode(), C.Resize(13)],
    "pad_pair": [C.Decode(), C.Pad((1, 3))],
    "crop_of_all": [C.Decode(), C.RandomCrop((21, 27), (1, 3))],
    "pillow_pad_pair": Compose([P.Decode(), P.Pad((1, 3)), P.ToTensor()]),
    "pillow_evaluation": Compose(
        [P.Decode(), P.Resize(13), P.CenterCrop(10), P.ToTensor(), P.Normalize([0.4], [0.2])]
    ),
}.items():
    dataset = ds.GeneratorDataset([(content,)], ["image"]).map(operations, "image")
    record(name, next(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))[0])
