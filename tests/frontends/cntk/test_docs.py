"""Run this with PYTHONPATH=tests to renew CNTK's part of docs/reference/names.md."""

import importlib

from support.manual import NAMES, with_lists

from gradloom.frontends import cntk

REFUSED = {"native_user_function", "register_native_user_function"}
MODULES = """
    ops.math_functions ops.shapes ops.network ops.images ops.sequence ops.functions losses metrics
    contrib.netopt.factorization contrib.netopt.quantization contrib.netopt.custom_convolution_ops
    layers initializer variables core learners train io io.transforms logging.progress_print
    logging.graph device debugging cntk_py
"""


def offered_by(path):
    module = cntk
    if path.startswith("contrib"):
        importlib.import_module(f"{cntk.__name__}.{path}")
    for name in path.split("."):
        module = getattr(module, name)
    borrowed = {*cntk.ops.__dict__, *cntk.initializer.__all__, *cntk.variables.__all__}
    borrowed -= {"Constant", "Parameter", "placeholder"}
    return (
        set(module.__all__)
        - REFUSED
        - {"sys", "np", "cntk"}
        - (borrowed if path == "layers" else set())
    )


def current_page():
    lists = {}
    for path in MODULES.split():
        title = path if path == "ops.sequence" or not path.startswith("ops") else "ops"
        lists.setdefault(title, set()).update(offered_by(path))
    return with_lists(
        "CNTK", lists | {"Function": dir(cntk.Function), "Trainer": dir(cntk.Trainer)}
    )


def test_the_list_of_supported_names_is_current():
    assert NAMES.read_text() == current_page(), __doc__


if __name__ == "__main__":
    NAMES.write_text(current_page())
