"""Rules for parameters' initial values."""

from gradloom.frontends.mindspore._core import exports, initial_values

exports.stand_for(initial_values, globals())
