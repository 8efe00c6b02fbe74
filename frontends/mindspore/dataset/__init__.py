"""`mindspore.dataset`: MindSpore's names and rules, over the pipeline in `runtime.data`."""

from gradloom.frontends.mindspore.dataset import config, engine, transforms, vision
from gradloom.frontends.mindspore.dataset.engine import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.engine.refused import __getattr__ as __getattr__

__all__ = ["config", "engine", "transforms", "vision"]
__all__ += engine.__all__
