"""Sources, the steps that follow them, samplers and iterators."""

from gradloom.frontends.mindspore.dataset import config as config
from gradloom.frontends.mindspore.dataset import refused
from gradloom.frontends.mindspore.dataset.engine.cache_client import DatasetCache
from gradloom.frontends.mindspore.dataset.engine.datasets import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.engine.datasets import __all__ as _datasets
from gradloom.frontends.mindspore.dataset.engine.samplers import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.engine.samplers import __all__ as _samplers

__all__ = ["DatasetCache", *_datasets, *_samplers]

__getattr__ = refused.sources(__name__)
