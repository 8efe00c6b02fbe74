"""One process compiles for eight devices: sound shard strategies pass, unsound ones raise, and nothing is run."""
# reference: model

from mindspore import Parameter, Tensor, context, nn
from mindspore.common.api import _executor
from mindspore.ops import operations as P

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")


class Net(nn.Cell):
    def __init__(self, matmul_strategy, mul_strategy):
        super().__init__()
        self.matmul = P.MatMul().shard(matmul_strategy)
        self.mul = P.Mul().shard(mul_strategy)
        self.weight = Parameter(Tensor(data(0, 12, 8)), name="weight")

    def construct(self, x, b):
        return self.mul(self.matmul(x, self.weight), b)


def compile_net(net):
    context.reset_auto_parallel_context()
    context.set_auto_parallel_context(
        parallel_mode="semi_auto_parallel", device_num=8, global_rank=0
    )
    optimizer = nn.Adam(
        net.trainable_params(), learning_rate=0.1, loss_scale=1024.0, weight_decay=0.9
    )
    train = nn.TrainOneStepCell(net, optimizer)
    train.set_auto_parallel()
    train.set_train()
    _executor.compile(train, Tensor(data(1, 16, 12)), Tensor(data(2, 16, 8)))


by_batch = ((8, 1), (8, 1))
for label, matmul, mul in [
    ("data_parallel", ((8, 1), (1, 1)), by_batch),
    ("every_dimension", ((2, 2), (2, 2)), ((4, 2), (4, 2))),
    ("fewer_shards_than_devices", ((2, 1), (1, 1)), by_batch),
    ("more_shards_than_devices", ((4, 2), (2, 2)), by_batch),
    ("does_not_divide", ((1, 8), (8, 1)), by_batch),
    ("not_a_power_of_two", ((1, 3), (3, 1)), by_batch),
    ("contraction_differs", ((2, 2), (4, 1)), by_batch),
    ("operands_differ", ((8, 1), (1, 1)), ((8, 1), (4, 2))),
    ("wrong_rank", ((8, 1, 1), (1, 1)), by_batch),
    ("operand_missing", ((8, 1),), by_batch),
]:
    record_error(label, lambda: compile_net(Net(matmul, mul)))

net = Net(((8, 1), (1, 1)), by_batch)
compile_net(net)
record("weight_untouched", net.weight.data)
