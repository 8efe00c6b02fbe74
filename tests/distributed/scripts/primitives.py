"""Every collective on three ranks, eagerly and compiled, with a gradient and a subgroup."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.communication import create_group, get_local_rank, get_rank, init

init("hccl")
rank = get_rank()
assert get_local_rank() == rank
own = np.arange(3, dtype=np.float32) + 10 * rank
cases = [
    (ops.AllReduce(), [30, 33, 36]),
    (ops.AllReduce(ops.ReduceOp.MIN), [0, 1, 2]),
    (ops.AllGather(), [0, 1, 2, 10, 11, 12, 20, 21, 22]),
    (ops.ReduceScatter(), [30 + 3 * rank]),
    (ops.AlltoAll(3, 0, 0), [rank, 10 + rank, 20 + rank]),
    (lambda x: ops.Broadcast(1)((x,))[0], [10, 11, 12]),
]


class Apply(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, x):
        return self.function(x)


for function, expected in cases:
    for dtype in (ms.float16, ms.int32):
        assert function(Tensor(own, dtype)).asnumpy().tolist() == expected
    assert Apply(function)(Tensor(own)).asnumpy().tolist() == expected

weighted = Apply(lambda x: (ops.AllGather()(x) * (rank + 1)).sum())
assert ms.grad(weighted)(Tensor(own)).asnumpy().tolist() == [6, 6, 6]

if rank != 1:
    create_group("ends", [2, 0])
    assert get_rank("ends") == (rank == 0)
    assert Apply(ops.AllGather("ends"))(Tensor(own[:1])).asnumpy().tolist() == [20, 0]
print("all good", rank)
