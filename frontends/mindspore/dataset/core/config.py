"""Another import path of `mindspore.dataset.config`."""

from gradloom.frontends.mindspore.dataset.config import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.config import __getattr__ as __getattr__
