"""CNTK's modules that have no file here, each with the module that holds its names."""

_GROUPS = {
    "_beta_utils": "utils",
    "_test_helpers": "tests tests.test_utils ops.tests ops.tests.ops_test_utils",
    "cntk_py": "_cntk_py",
    "debugging": "debugging.debug debugging.profiler",
    "internal": "internal.sanitize internal.swig_helper internal.utils",
    "layers": "blocks models layers.blocks layers.higher_order_layers layers.layers "
    "layers.sequence layers.models layers.models.attention",
    "learners": "learner",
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
