"""Settings for training on several ranks."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore.parallel import _auto_parallel_context
from gradloom.frontends.mindspore.parallel.algo_parameter_config import *
