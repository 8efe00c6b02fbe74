"""Element types."""

from gradloom.frontends.mindspore._core import element_types, exports

exports.stand_for(element_types, globals())
