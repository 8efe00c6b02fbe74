"""What the manual's fragments take for granted: a network, a model, and files of data."""

import struct
from pathlib import Path

import cntk
import cntk as C
import mindspore
import numpy as np
from mindspore import Tensor, context, nn
from PIL import Image


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.EmbeddingLookup(8, 4)
        self.wide, self.narrow = nn.Dense(4, 8), nn.Dense(8, 2)

    def construct(self, x):
        return self.narrow(self.wide(x))


net, images, ranks, rank = Net(), np.ones((4, 4), np.float32), 1, 0
example_batch = Tensor(images)
z = model = C.layers.Dense(2)(C.input_variable(4))
labels = C.input_variable(2)
loss, metric = C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)
criterion, learner = C.combine([loss, metric]), C.sgd(z.parameters, 0.1)
learners, progress_writers = [learner], []

Path("photos/cat").mkdir(parents=True)
Image.new("RGB", (40, 40)).save("photos/cat/a.png")
Path("train_map.txt").write_text("photos/cat/a.png\t1\n")
Path("mean.xml").write_text(
    "<opencv_storage><Channel>3</Channel><Row>32</Row><Col>32</Col>"
    '<MeanImg type_id="opencv-matrix"><rows>1</rows><cols>3072</cols><dt>f</dt>'
    f"<data>{'1 ' * 3072}</data></MeanImg></opencv_storage>"
)
Path("a.htk").write_bytes(struct.pack(">IIHH", 1, 100000, 160, 9) + bytes(160))
Path("a.scp").write_text("a=a.htk[0,0]\n")
Path("a.mlf").write_text('#!MLF!#\n"a.lab"\n0 100000 sil\n.\n')
Path("states.list").write_text("sil\n")

__all__ = ["cntk", "context", "mindspore"]
