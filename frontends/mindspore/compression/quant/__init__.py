"""Converting a float network, and loading its weights."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.compression.quant.qat import *
from gradloom.frontends.mindspore.compression.quant.quant_utils import *

__getattr__ = refuse_others(__name__)
