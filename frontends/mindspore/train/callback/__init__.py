"""Callbacks."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.train.callback._callback import *
from gradloom.frontends.mindspore.train.callback._callback import (
    _InternalCallbackParam as _InternalCallbackParam,
)
from gradloom.frontends.mindspore.train.callback._checkpoint import *
from gradloom.frontends.mindspore.train.callback._control import *
from gradloom.frontends.mindspore.train.callback._monitors import *


def _set_cur_net(net: object) -> None:
    """Tells Ascend's graph engine whose weights to fetch. Here they are always at hand."""


__getattr__ = refuse_others(__name__)
