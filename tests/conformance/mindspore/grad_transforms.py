"""Jacobians, products with them from the left, and mapping a function over a batch."""
# reference: mindspore-2.10
# options: --mindspore 2

import mindspore as ms
from mindspore import Tensor, ops

from probe import data, record

# Beyond 3, the error of MindSpore's tanh on a CPU (up to 1e-4) would outweigh its slope.
weight, x = Tensor(data(0, 3, 2, scale=0.5)), Tensor(data(1, 4, 3))


def squared_length(row):
    return (row * row).sum()


def field(x):
    return ops.tanh(ops.matmul(x, weight))


value, pull_back = ms.vjp(field, x)
record("vjp_value", value)
record("vjp", pull_back(Tensor(data(2, 4, 2)))[0])
record("jacrev", ms.jacrev(field)(x))
record("vmap", ms.vmap(squared_length)(x))
