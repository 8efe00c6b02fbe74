"""Settings for a whole run."""

from gradloom.frontends.mindspore._core import exports, run_context

exports.stand_for(run_context, globals())
