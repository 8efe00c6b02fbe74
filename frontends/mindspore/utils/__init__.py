"""Of MindSpore's utilities, the exchange of tensors with other libraries."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._core.exports import refuse_others as _refuse_others
from gradloom.frontends.mindspore.utils.dlpack import from_dlpack, to_dlpack

__getattr__ = _refuse_others(__name__)
