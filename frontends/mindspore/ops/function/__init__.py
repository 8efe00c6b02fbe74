"""The functional forms, a file per family."""
# ruff: noqa: F403

from gradloom.frontends.mindspore.ops.function.activation_func import *
from gradloom.frontends.mindspore.ops.function.array_func import *
from gradloom.frontends.mindspore.ops.function.clip_func import *
from gradloom.frontends.mindspore.ops.function.ctc_func import *
from gradloom.frontends.mindspore.ops.function.grad_func import *
from gradloom.frontends.mindspore.ops.function.loss_func import *
from gradloom.frontends.mindspore.ops.function.math_func import *
from gradloom.frontends.mindspore.ops.function.nn_func import *
from gradloom.frontends.mindspore.ops.function.random_func import *
from gradloom.frontends.mindspore.ops.function.reduce_func import *
from gradloom.frontends.mindspore.ops.function.rnn_func import *
from gradloom.frontends.mindspore.ops.function.state_func import *
