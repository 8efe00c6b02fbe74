"""The functional forms, under the name that scripts import as `F`."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.view_functions import give_views
from gradloom.frontends.mindspore.ops.function import *  # noqa: F403

give_views(globals())
__getattr__ = refuse_others(__name__)
