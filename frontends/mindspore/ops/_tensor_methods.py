"""Old pickles of cells that hold `numpy.sum` and its kin name this module for them."""

from typing import Any

from gradloom.frontends.mindspore._core.tensors import Tensor


def __getattr__(name: str) -> Any:
    return getattr(Tensor, name.removeprefix("_"))
