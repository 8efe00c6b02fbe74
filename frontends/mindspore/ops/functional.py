"""The functional forms, under the name that scripts import as `F`."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.ops.function import *  # noqa: F403

__getattr__ = refuse_others(__name__)
