"""The options of MultiheadAttention, a whole Transformer with every mask, and TimeDistributed."""
# reference: mindspore-2.10
# options: --mindspore 2

import numpy as np
import mindspore as ms
from mindspore import Tensor, nn

from probe import data, record


def prepared(name, net):
    record(name + "_names", [param.name for param in net.trainable_params()])
    for seed, param in enumerate(net.trainable_params()):
        param.set_data(Tensor(data(seed, *param.shape, scale=0.3) + param.name.endswith("gamma")))
    return net


query, key, value = Tensor(data(50, 3, 2, 4)), Tensor(data(51, 5, 2, 3)), Tensor(data(52, 5, 2, 6))
padding = Tensor(np.arange(5) >= np.array([[5], [3]]))

options = dict(add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=6)
wide = prepared("wide", nn.MultiheadAttention(4, 2, 0.5, **options))
output, shares = wide(query, key, value, padding, average_attn_weights=False)
record("wide", output)
record("wide_shares", shares)

plain = prepared("plain", nn.MultiheadAttention(4, 2, has_bias=False))
memory = Tensor(data(53, 5, 2, 4))
(output,) = plain(query, memory, memory, need_weights=False, attn_mask=Tensor(data(54, 4, 3, 5)))
record("mask_for_each_head", output)
output, shares = plain(query[:, 0], memory[:, 0], memory[:, 1], padding[1])
record("unbatched", output)
record("unbatched_shares", shares)

net = prepared("whole", nn.Transformer(4, 2, 1, 1, 6, activation="gelu", norm_first=True))
masks = dict(
    src_mask=Tensor(np.eye(5, dtype=bool)),
    tgt_mask=Tensor(np.triu(np.full((3, 3), -np.inf, np.float32), 1)),
    memory_mask=Tensor(np.eye(3, 5, dtype=bool)),
    src_key_padding_mask=padding,
    memory_key_padding_mask=padding,
)
weights = Tensor(data(55, 3, 2, 4))
loss, gradients = ms.value_and_grad(
    lambda: (net(memory, query, **masks) * weights).sum(), None, net.trainable_params()
)()
record("whole", loss)
record("whole_gradients", np.concatenate([x.asnumpy().ravel() for x in gradients]), atol=1e-4)

steps = Tensor(data(56, 2, 3, 4, 2))
for time, partner in [(1, None), (1, 0), (0, 1), (2, 0), (0, 2)]:
    record("steps_%s_%s" % (time, partner), nn.TimeDistributed(nn.Softmax(0), time, partner)(steps))
