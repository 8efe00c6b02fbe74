"""The auto-parallel context: defaults, settings, split indices, reset, and values that are refused."""
# reference: mindspore-1.0

from mindspore import context
from mindspore.communication.management import init
from mindspore.context import ParallelMode
from mindspore.parallel._auto_parallel_context import auto_parallel_context

from probe import record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def report(label):
    for key in [
        "parallel_mode",
        "device_num",
        "global_rank",
        "gradients_mean",
        "parameter_broadcast",
        "full_batch",
    ]:
        record(label + "/" + key, context.get_auto_parallel_context(key))


report("default")
context.set_auto_parallel_context(
    parallel_mode=ParallelMode.DATA_PARALLEL, device_num=8, global_rank=3, gradients_mean=True
)
report("set")
auto_parallel_context().set_all_reduce_fusion_split_indices([107, 160])
record("indices/by_method", context.get_auto_parallel_context("all_reduce_fusion_config"))
context.set_auto_parallel_context(all_reduce_fusion_config=[20, 35])
record("indices/by_keyword", auto_parallel_context().get_all_reduce_fusion_split_indices())
context.reset_auto_parallel_context()
report("reset")

for label, settings in [
    ("no_devices", {"device_num": 0}),
    ("negative_rank", {"global_rank": -1}),
    ("unknown_mode", {"parallel_mode": "pipelined"}),
    ("unknown_key", {"bucket_size": 4}),
    ("mean_not_bool", {"gradients_mean": "yes"}),
    ("indices_tuple", {"all_reduce_fusion_config": (1, 2)}),
    ("indices_float", {"all_reduce_fusion_config": [1.5]}),
]:
    record_error("error/" + label, lambda: context.set_auto_parallel_context(**settings))
record_error("error/backend_type", lambda: init(1))
record_error("error/backend_name", lambda: init("pigeon"))
