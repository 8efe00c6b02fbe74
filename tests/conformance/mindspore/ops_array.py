"""Shape, slicing, joining and indexing primitives inside a compiled cell, with their gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class Rearrange(nn.Cell):
    def __init__(self):
        super().__init__()
        self.indices = Tensor(np.array([[2, 0], [2, 3]], np.int32))

    def construct(self, x):
        n, c, h, w = P.Shape()(x)
        left, right = P.Split(axis=1, output_num=2)(x)
        return (
            P.Reshape()(x, (n, -1, h * w)),
            P.Transpose()(x, (0, 2, 3, 1)),
            P.Flatten()(x),
            P.ExpandDims()(x, -1),
            P.Squeeze(2)(x[:, :, 1:2]),
            P.Concat(axis=1)((right, x, left * 2)),
            P.Stack(axis=1)((left, right)),
            P.Unstack(axis=2)(x)[1],
            P.Tile()(left, (1, 2, 1, 2)),
            P.Slice()(x, (0, 1, 1, 2), (2, 2, 1, 3)),
            P.StridedSlice()(x, (0, 0, 0, 1), (2, 4, 3, -1), (1, 2, 1, 2)),
            x[1, ..., ::2],
            x[:, -1, None, 1:],
            P.Gather()(x, self.indices, 1),
            P.Pad(((0, 0), (0, 0), (1, 0), (2, 1)))(x),
            P.Select()(x > 0, x, x * x),
            P.BroadcastTo((2, 4, 3, 5))(x[:1, :, :1]),
            P.ResizeNearestNeighbor((6, 10))(x),
        )


names = (
    "reshape transpose flatten expand_dims squeeze concat stack unstack tile slice strided_slice "
    "ellipsis new_axis gather pad select broadcast resize"
).split()
x = Tensor(data(0, 2, 4, 3, 5))
outputs = Rearrange()(x)
for name, output in zip(names, outputs):
    record(name, output)
sens = tuple(Tensor(data(seed, *output.shape)) for seed, output in enumerate(outputs, 1))
record("gradient", C.GradOperation(sens_param=True)(Rearrange())(x, sens))
record("backwards_slice", P.StridedSlice()(x, (0, 0, 0, 4), (2, 4, 3, 0), (1, 2, 1, -2)))

on, off = Tensor(0.9, ms.float32), Tensor(0.05, ms.float32)
labels = Tensor(np.array([2, 0, -1, 3], np.int32))
record("one_hot", P.OneHot()(labels, 3, on, off))
record("one_hot_axis_0", P.OneHot(axis=0)(labels, 5, on, off))
record("cast_truncates", P.Cast()(x * 3, ms.int32))
record("fill", P.Fill()(ms.float32, (2, 3), 1.5))
record("shape_rank_size", list(F.shape(x)) + [P.Rank()(x), P.Size()(x)])
record_error("reshape_wrong_size", lambda: P.Reshape()(x, (7, 7)).asnumpy())
