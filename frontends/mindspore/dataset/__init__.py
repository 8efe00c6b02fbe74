"""`mindspore.dataset`: MindSpore's names and rules, over the pipeline in `runtime.data`."""

from gradloom.frontends.mindspore.dataset import config, engine, refused, text, transforms, vision
from gradloom.frontends.mindspore.dataset.engine import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.engine import samplers

__all__ = ["config", "engine", "samplers", "text", "transforms", "vision"]
__all__ += engine.__all__

__getattr__ = refused.sources(__name__)
