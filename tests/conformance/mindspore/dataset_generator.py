"""GeneratorDataset and NumpySlicesDataset through map, batch, repeat and sharding."""
# reference: mindspore-2.10

import numpy as np
import mindspore.dataset as ds
from mindspore import Tensor

from probe import data, record, record_error


def rows():
    for i in range(7):
        yield np.full((2,), i, np.float32), np.array(i, np.int32)


class Indexed:
    def __len__(self):
        return 7

    def __getitem__(self, i):
        return np.full((2,), i, np.float32), np.array(i, np.int32)


def report(name, dataset):
    """Record the labels of each item as text, so that uneven batches fit one array."""
    items = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    record(name, [str(item["y"].tolist()) for item in items])
    record(name + "_size", dataset.get_dataset_size())


def generated():
    return ds.GeneratorDataset(rows, ["x", "y"])


report("generator_keeps_order", generated())
report("batch_keeps_remainder", generated().batch(3))
report("drop_remainder", generated().batch(3, drop_remainder=True))
report("batch_then_repeat", generated().batch(3).repeat(2))
report("repeat_then_batch", generated().repeat(2).batch(3, drop_remainder=True))
report("skip_take", generated().skip(2).take(3))
report(
    "map_one_column",
    generated().map(operations=[lambda y: y + 1, lambda y: y * 2], input_columns="y"),
)
report(
    "map_two_columns",
    generated().map(operations=lambda x, y: (x, y + int(x.sum())), input_columns=["x", "y"]),
)
report("num_samples", ds.GeneratorDataset(Indexed(), ["x", "y"], shuffle=False, num_samples=4))
for shard in range(3):
    report(
        "shard_%d" % shard,
        ds.GeneratorDataset(Indexed(), ["x", "y"], shuffle=False, num_shards=3, shard_id=shard),
    )
report(
    "slices_from_dict",
    ds.NumpySlicesDataset({"x": data(0, 5, 2), "y": [4, 3, 2, 1, 0]}, shuffle=False).batch(2),
)

batched = generated().batch(3).repeat(2)
record("counts", [batched.get_batch_size(), batched.get_repeat_count()])
record("shapes", str(batched.output_shapes()))
x, y = next(batched.create_tuple_iterator(num_epochs=1))
record("tuple_holds_tensors", [isinstance(x, Tensor), isinstance(y, Tensor)])
record("types_kept", [str(x.dtype), str(y.dtype)])
record("default_column_names", ds.NumpySlicesDataset((data(0, 3), data(1, 3))).get_col_names())
shuffled = (
    ds.GeneratorDataset(Indexed(), ["x", "y"])
    .shuffle(4)
    .create_tuple_iterator(num_epochs=1, output_numpy=True)
)
record("shuffle_is_a_permutation", sorted(int(y) for _, y in shuffled))
record_error("batch_of_zero", lambda: generated().batch(0))
record_error(
    "shard_out_of_range",
    lambda: ds.GeneratorDataset(Indexed(), ["x", "y"], num_shards=2, shard_id=2),
)
