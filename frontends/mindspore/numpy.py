"""NumPy's spellings."""
# ruff: noqa: F401

from math import e, inf, nan, pi

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._core.element_types import (
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from gradloom.frontends.mindspore._core.tensors import Tensor

int_, uint, float_ = int32, uint32, float32
newaxis, PINF, NINF = None, inf, -inf

_binder.offer(globals(), "numpy")
