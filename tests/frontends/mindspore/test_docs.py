"""Run this with PYTHONPATH=tests to renew MindSpore's part of docs/reference/names.md."""

import importlib

from support.manual import NAMES, with_lists

from gradloom.frontends.mindspore import Parameter, Tensor, dataset, nn
from gradloom.frontends.mindspore._api.spellings import SPELLINGS

REFUSED_STEPS = {"save", "sync_wait", "device_que", "to_device"}
INTERNAL = {"checked_for"}
SECTIONS = {
    "nn: layers": "nn.layer",
    "nn: losses": "nn.loss",
    "nn: optimizers": "nn.optim",
    "nn: learning rates": "nn.dynamic_lr nn.learning_rate_schedule",
    "nn.probability.distribution": "nn.probability.distribution",
    "train.train_thor": "train.train_thor",
    "parallel": "parallel",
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
    "boost": "boost",
    "experimental.optim": "experimental.optim",
    "experimental.optim.lr_scheduler": "experimental.optim.lr_scheduler",
    "mint.nn": "mint.nn",
    "mint.optim": "mint.optim",
}


def offered_by(path):
    """A module's functions and classes, less those that it imports for its own use."""
    module = importlib.import_module(f"gradloom.frontends.mindspore.{path}")
    homes = [module.__name__]
    if path == "train.serialization":
        homes += [f"gradloom.frontends.mindspore.train.{x}" for x in ("_export", "_ckpt_slices")]
    if path in ("ops.composite", "numpy"):
        homes.append("gradloom.frontends.mindspore.ops.function")
    return {
        name
        for name, item in vars(module).items()
        if callable(item) and str(item.__module__).startswith(tuple(homes))
    }


def dataset_lists():
    """The steps that only raise an error are left out."""
    modules = {"dataset": dataset, "dataset.config": dataset.config}
    modules |= {"dataset.transforms": dataset.transforms, "dataset.vision": dataset.vision}
    modules["dataset.text"] = dataset.text
    lists = {title: set(module.__all__) for title, module in modules.items()}
    older = {*dataset.transforms.py_transforms.__all__, *classes_of(dataset.vision.py_transforms)}
    lists["py_transforms, besides"] = older - lists["dataset.transforms"] - lists["dataset.vision"]
    lists["Dataset"] = set(dir(dataset.Dataset)) - REFUSED_STEPS
    return lists


def classes_of(module):
    return {
        name
        for name, item in vars(module).items()
        if isinstance(item, type) and item.__module__.startswith(dataset.__name__)
    }


def section_of(namespace, spelling):
    if namespace == "ops":
        return "ops.operations" if spelling.is_class else "ops, ops.functional and ops.composite"
    if namespace == "nn":
        return "nn: losses" if spelling.is_loss else "nn: layers"
    return namespace


def current_page():
    lists = {
        title: {name for path in paths.split() for name in offered_by(path)} - INTERNAL
        for title, paths in SECTIONS.items()
    }
    for namespace, rows in SPELLINGS.items():
        for name, (first, *_) in rows.items():
            lists.setdefault(section_of(namespace, first), set()).add(name)
    lists["nn: losses"].add("LossBase")
    lists["nn: optimizers"].add("thor")  # Importing the module of that name hides it.
    lists["Tensor"] = set(dir(Tensor))
    lists["Parameter, besides"] = set(dir(Parameter)) - lists["Tensor"]
    lists["Cell"] = set(dir(nn.Cell))
    return with_lists("MindSpore", lists | dataset_lists())


def test_the_list_of_supported_names_is_current():
    assert NAMES.read_text() == current_page(), __doc__


if __name__ == "__main__":
    NAMES.write_text(current_page())
