"""One script for every role. Each worker looks up a row of its own, and then prints all rows."""

import mindspore as ms
from mindspore import context, nn
from mindspore.communication import get_rank
from mindspore.parallel._ps_context import _is_role_worker

context.set_ps_context(enable_ps=True)
assert _is_role_worker()
table = nn.EmbeddingLookup(3, 1, "zeros")
table.set_param_ps()
step = nn.TrainOneStepCell(table, nn.SGD(table.trainable_params(), 1.0))
# The workers' batches differ in size.
step(ms.Tensor([get_rank()] * (1 + get_rank())))
print(f"worker {get_rank()} has", table.embedding_table.asnumpy().ravel().tolist())
