"""The primitives, which scripts import as `P`."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.ops.operations.array_ops import *
from gradloom.frontends.mindspore.ops.operations.comm_ops import *
from gradloom.frontends.mindspore.ops.operations.debug_ops import *
from gradloom.frontends.mindspore.ops.operations.math_ops import *
from gradloom.frontends.mindspore.ops.operations.nn_ops import *
from gradloom.frontends.mindspore.ops.operations.sequence_ops import *

__getattr__ = refuse_others(__name__)
