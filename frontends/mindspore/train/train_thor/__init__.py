"""Training with THOR."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.train.train_thor.convert_utils import *

__getattr__ = refuse_others(__name__)
