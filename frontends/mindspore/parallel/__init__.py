"""Settings for training on several ranks."""

from gradloom.frontends.mindspore.parallel import _auto_parallel_context  # noqa: F401
