"""Row gradients of EmbeddingLookup under Adam and LazyAdam: repeated rows, untouched rows and weight decay."""
# reference: mindspore-2.10

import numpy as np
from mindspore import Tensor, context, nn

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
BATCHES = [
    [[0, 1], [1, 1]],
    [[2, 2], [1, 3]],
    [[0, 3], [4, 3]],
]  # row 0 pauses for a step; row 5 is never used


def train(label, optimizer_class, sparse, **options):
    lookup = nn.EmbeddingLookup(
        6, 3, Tensor(data(0, 6, 3)), target="CPU" if sparse else "DEVICE", sparse=sparse
    )
    optimizer = optimizer_class(lookup.trainable_params(), learning_rate=0.1, **options)
    optimizer.target = "CPU"
    step = nn.TrainOneStepCell(
        nn.WithLossCell(lookup, nn.MSELoss()), optimizer, options.get("loss_scale", 1.0)
    )
    for index, rows in enumerate(BATCHES):
        record(
            "%s/loss%d" % (label, index),
            step(Tensor(np.array(rows, np.int32)), Tensor(data(1 + index, 2, 2, 3))),
        )
        record("%s/table%d" % (label, index), lookup.embedding_table)
    record(label + "/moment1", optimizer.moment1[0])
    record(label + "/moment2", optimizer.moment2[0], atol=1e-8)
    return optimizer


train("adam", nn.Adam, sparse=True)
train("lazy", nn.LazyAdam, sparse=True)
train("lazy_on_dense_gradients", nn.LazyAdam, sparse=False)
train("adam_decay", nn.Adam, sparse=True, weight_decay=0.5)
optimizer = train(
    "lazy_decay_scaled", nn.LazyAdam, sparse=True, weight_decay=0.5, loss_scale=1024.0
)

record_error("error/target_name", lambda: setattr(optimizer, "target", "TPU"))
record_error("error/target_type", lambda: setattr(optimizer, "target", 0))
record_error("error/lookup_target", lambda: nn.EmbeddingLookup(6, 3, target="GPU"))
