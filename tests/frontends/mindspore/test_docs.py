"""Run this with PYTHONPATH=tests to renew the list of names in docs/mindspore.md."""

import importlib

from support.manual import DOCS, with_lists

from gradloom.frontends.mindspore import Parameter, Tensor, nn

PAGE = DOCS / "mindspore.md"
SECTIONS = {
    "nn: layers": "nn.layer",
    "nn: losses": "nn.loss",
    "nn: optimizers": "nn.optim",
    "nn: learning rates": "nn.dynamic_lr nn.learning_rate_schedule",
    "nn: wrappers": "nn.wrap",
    "nn and train: metrics": "nn.metrics",
    "ops.operations": "ops.operations",
    "ops, ops.functional and ops.composite": "ops.composite ops.primitive",
    "numpy": "numpy",
    "common.initializer": "common.initializer",
    "train.callback": "train.callback",
    "train and amp": "train.model train.amp train.loss_scale_manager train.dataset_helper",
    "train.serialization": "train.serialization",
    "train.quant and compression": "train.quant compression.quant",
    "common": "common.api common.seed common.parameter",
    "context and communication": "context communication.management",
}


def offered_by(path):
    """A module's functions and classes, less those that it imports for its own use."""
    module = importlib.import_module(f"gradloom.frontends.mindspore.{path}")
    homes = [module.__name__]
    if path == "train.serialization":
        homes.append("gradloom.frontends.mindspore.train._export")
    if path in ("ops.composite", "numpy"):
        homes.append("gradloom.frontends.mindspore.ops.function")
    return {
        name
        for name, item in vars(module).items()
        if callable(item) and str(item.__module__).startswith(tuple(homes))
    }


def current_page():
    lists = {
        title: {name for path in paths.split() for name in offered_by(path)}
        for title, paths in SECTIONS.items()
    }
    lists["Tensor"] = {*dir(Tensor), *Tensor._methods}
    lists["Parameter, besides"] = set(dir(Parameter)) - lists["Tensor"]
    lists["Cell"] = set(dir(nn.Cell))
    return with_lists(PAGE, lists)


def test_the_list_of_supported_names_is_current():
    assert PAGE.read_text() == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page())
