"""Tensor."""

from gradloom.frontends.mindspore._core import exports, tensors

exports.stand_for(tensors, globals())
