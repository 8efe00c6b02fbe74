"""The CTC loss in each spelling, with gradients, and the greedy decoder."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
from mindspore import Tensor, nn, ops

from probe import data, record

ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")

logits, frames = Tensor(data(0, 8, 4, 5, scale=2)), Tensor(np.int32([8, 5, 7, 3]))
shares = Tensor(np.float32([1, 2, -1, 0.5]))

# The blank, which is the last class, pads the labels.
rows = [[0, 1, 1, 3], [2, 2, 4, 4], [3], [1, 0, 4]]
indices = Tensor(np.int64([[n, t] for n, row in enumerate(rows) for t in range(len(row))]))
values = Tensor(np.concatenate(rows).astype(np.int32))
for name, options in (
    ("plain", {}),
    ("collapsed", dict(preprocess_collapse_repeated=True)),
    ("unmerged", dict(ctc_merge_repeated=False)),
):
    loss, gradient = ops.CTCLoss(**options)(logits, indices, values, frames)
    record("CTCLoss/%s" % name, loss)
    record("CTCLoss/%s/gradient" % name, gradient)
record(
    "CTCLoss/grad", ms.grad(lambda x: ops.CTCLoss()(x, indices, values, frames)[0] * shares)(logits)
)

targets, counts = (
    Tensor(np.int32([[1, 2, 2, 4], [3, 3, 0, 0], [4, 0, 0, 0], [0, 0, 0, 0]])),
    Tensor(np.int32([4, 2, 1, 0])),
)
log_probs = ops.log_softmax(logits, 2)
loss, log_alpha = ops.CTCLossV2()(log_probs, targets, (8, 5, 7, 3), (4, 2, 1, 0))
record("CTCLossV2", loss)
record("CTCLossV2/alpha", log_alpha.exp()[:3], atol=1e-7)
record(
    "CTCLossV2/grad",
    ms.grad(lambda x: ops.CTCLossV2()(x, targets, frames, counts)[0] * shares)(log_probs),
)
for reduction in ("none", "sum", "mean"):
    record(
        "ctc_loss/" + reduction, ops.ctc_loss(log_probs, targets, frames, counts, 0, reduction)[0]
    )
layer = nn.CTCLoss(blank=4)
loss, gradient = ms.value_and_grad(
    lambda x: layer(ops.log_softmax(x, 2), targets % 4, frames, counts)
)(logits)
record("nn.CTCLoss", loss)
record("nn.CTCLoss/grad", gradient)
record(
    "nn.CTCLoss/one sequence",
    nn.CTCLoss(reduction="none")(log_probs[:, 0], targets[0], frames[:1], counts[:1]),
)

for merges in (True, False):
    for n, result in enumerate(ops.CTCGreedyDecoder(merges)(Tensor(data(1, 8, 4, 3)), frames)):
        record("decoded/%s/%d" % (merges, n), result)
        record("decoded/%s/%d/type" % (merges, n), str(result.asnumpy().dtype))
