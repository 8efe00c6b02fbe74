"""Tensors as DLPack capsules, which share their memory."""

from gradloom.frontends.mindspore._core.exports import refuse_others as _refuse_others
from gradloom.frontends.mindspore._core.tensors import Tensor as _Tensor

from_dlpack, to_dlpack = _Tensor.from_dlpack, _Tensor.to_dlpack

__getattr__ = _refuse_others(__name__)
