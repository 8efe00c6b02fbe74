"""Parameters' names after each way to edit a container, wherever the container is."""
# reference: mindspore-2.10
# options: --mindspore 2

from collections import OrderedDict

from mindspore import nn
from probe import record


def dense():
    return nn.Dense(2, 2, "zeros", has_bias=False)


class Holder(nn.Cell):
    def __init__(self, member, auto_prefix=True):
        super().__init__(auto_prefix)
        self.member = member


def nested():
    return nn.SequentialCell([dense(), dense()])


def by_name():
    return nn.SequentialCell(OrderedDict(a=dense(), b=dense()))


def append(cells):
    cells.append(Holder(dense()))


def append_nested(cells):
    for _ in range(3):
        cells.append(nested())


def extend(cells):
    cells.extend([nested(), dense()])


def insert(cells):
    cells.insert(1, Holder(dense()))


def replace(cells):
    cells[-1] = Holder(dense())


def delete(cells):
    del cells[0]
    cells.append(dense())


def insert_child(cells):
    cells.insert_child_to_cell("child", Holder(dense()))


def append_inside(cells):
    cells[0].append(dense())


def update(cells):
    cells["z"] = Holder(dense())
    cells.update({"a": dense(), "y": dense()})


SHARED = [append, append_nested, replace, delete, insert_child]
CONTAINERS = {
    "empty_list": (nn.CellList, [append, append_nested, extend]),
    "empty_sequential": (nn.SequentialCell, [append, append_nested]),
    "no_parameters": (lambda: nn.CellList([nn.ReLU()]), [append, insert, replace]),
    "list": (lambda: nn.CellList([dense(), dense()]), [*SHARED, extend, insert]),
    "unprefixed": (
        lambda: nn.CellList([dense(), dense()], auto_prefix=False),
        [*SHARED, extend, insert],
    ),
    "list_of_lists": (lambda: nn.CellList([nested(), nested()]), [*SHARED, insert, append_inside]),
    "sequential": (nested, SHARED),
    "by_name": (by_name, SHARED),
    "empty_dict": (nn.CellDict, [update]),
    "dict": (lambda: nn.CellDict({"a": dense(), "member": Holder(dense())}), [update]),
}
PLACES = [lambda x: x, Holder, lambda x: Holder(Holder(x)), lambda x: Holder(x, False)]

for kind, (make, edits) in CONTAINERS.items():
    for edit in edits:
        names = []
        for place in PLACES:
            container = make()
            net = place(container)
            edit(container)
            names.append(" ".join(x.name for x in net.get_parameters()))
        record(f"{kind}_{edit.__name__}", names)
