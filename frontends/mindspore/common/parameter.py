"""Tensors that hold state."""

from gradloom.frontends.mindspore._core import exports, parameters

exports.stand_for(parameters, globals())
