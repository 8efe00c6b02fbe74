"""CNTK's modules that have no file here, each with the module that holds its names."""

_GROUPS = {
    "debugging": "debugging.profiler",
    "device": "ops.tests ops.tests.ops_test_utils",
    "layers": "blocks models layers.higher_order_layers layers.sequence "
    "layers.models layers.models.attention",
    "learners": "learner",
    "logging": "utils",
    "logging.graph": "graph",
    "logging.progress_print": "utils.progress_print",
    "misc": "misc.converter misc.optimized_rnnstack_converter",
    "ops.functions": "functions",
    "train.distributed": "distributed",
    "train.trainer": "trainer",
    "train.training_session": "training_session",
    "variables": "ops.variables",
}

MOVED = {path: home for home, paths in _GROUPS.items() for path in paths.split()}
