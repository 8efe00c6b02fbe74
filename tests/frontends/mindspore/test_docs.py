"""Run this file to bring the list of supported names in docs/mindspore.md up to date."""

import importlib
import textwrap
from pathlib import Path

from gradloom.frontends.mindspore import Parameter, Tensor, nn

PAGE = Path(__file__).parents[3] / "docs" / "mindspore.md"
MARK = "generates this list from the code.\n"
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


def section(title, names):
    shown = sorted({x for x in names if x[0] != "_"}, key=lambda x: (x.lower(), x))
    return f"\n### {title}\n\n{textwrap.fill(', '.join(f'`{x}`' for x in shown), 100)}\n"


def current_page():
    lists = {
        title: {name for path in paths.split() for name in offered_by(path)}
        for title, paths in SECTIONS.items()
    }
    lists["Tensor"] = {*dir(Tensor), *Tensor._methods}
    lists["Parameter, besides"] = set(dir(Parameter)) - lists["Tensor"]
    lists["Cell"] = set(dir(nn.Cell))
    prose = PAGE.read_text().partition(MARK)[0]
    return prose + MARK + "".join(section(*entry) for entry in lists.items())


def test_the_list_of_supported_names_is_current():
    assert PAGE.read_text() == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page())
