"""What `set_auto_parallel_context` sets."""

from gradloom.frontends.mindspore._core import exports, parallel_context

exports.stand_for(parallel_context, globals())
