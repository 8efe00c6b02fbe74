"""Names and order of parameters and sub-cells in nested cells and containers."""
# reference: mindspore-1.0

from collections import OrderedDict

import mindspore.nn as nn
from mindspore import Parameter, Tensor, context

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 3, has_bias=True)
        self.bn = nn.BatchNorm2d(3)
        self.relu = nn.ReLU()


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = Block()
        self.scale = Parameter(Tensor(data(0, 3)), name="scale")
        self.body = nn.SequentialCell([Block(), nn.ReLU(), nn.SequentialCell([nn.Dense(3, 4)])])
        self.head = nn.SequentialCell(
            OrderedDict([("fc", nn.Dense(4, 2, has_bias=False)), ("act", nn.ReLU())])
        )
        self.table = nn.Embedding(5, 2)
        self.offset = Parameter(Tensor(data(1, 1)), name="offset", requires_grad=False)


def names(params):
    return [param.name for param in params]


net = Net()
record("get_parameters", names(net.get_parameters()))
record("shapes", [str(tuple(param.shape)) for param in net.get_parameters()])
record("trainable", names(net.trainable_params()))
record("untrainable", names(net.untrainable_params()))
record("own_only", names(net.get_parameters(expand=False)))
record("parameters_dict", list(net.parameters_dict()))
record("seen_from_child", names(net.stem.get_parameters()))
record("paths_from_child", [path for path, _ in net.stem.parameters_and_names()])
record("cell_paths", [path for path, _ in net.cells_and_names()])
record("cell_types", [type(cell).__name__ for _, cell in net.cells_and_names()])
record("name_cells", list(net.name_cells()))
record("sequential", [len(net.body), len(net.body[1:]), len(list(net.cells()))])
record("last_of_sequential", type(net.head[-1]).__name__)

net = Net()
net.stem.conv.weight.requires_grad = False
record("after_freezing", names(net.trainable_params()))
record("training_at_first", net.training)
net.set_train()
record("training_spreads", [cell.training for _, cell in net.cells_and_names()])
record("set_train_returns_cell", net.set_train(False) is net)

wrapped = nn.WithLossCell(net, nn.MSELoss())
record("wrapper_keeps_names", names(wrapped.get_parameters()))


class Holder(nn.Cell):
    def __init__(self, child, auto_prefix=True):
        super().__init__(auto_prefix=auto_prefix)
        self.child = child
        self.attribute = Parameter(Tensor(data(2, 1)), name="given")


record(
    "given_names_at_the_top", names(Holder(nn.BatchNorm2d(1), auto_prefix=False).get_parameters())
)
record("attribute_names_once_nested", names(Holder(Holder(nn.BatchNorm2d(1))).get_parameters()))
record("cell_list", names(Holder(nn.CellList([nn.Dense(1, 1), nn.Dense(1, 1)])).get_parameters()))
record_error("missing_attribute", lambda: net.absent)
record_error("index_past_end", lambda: net.body[3])
