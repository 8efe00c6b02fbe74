"""Model, callbacks, checkpoints and dataset feeding."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.metrics import *
from gradloom.frontends.mindspore.train.amp import build_train_network
from gradloom.frontends.mindspore.train.callback import *
from gradloom.frontends.mindspore.train.dataset_helper import *
from gradloom.frontends.mindspore.train.loss_scale_manager import *
from gradloom.frontends.mindspore.train.model import Model
from gradloom.frontends.mindspore.train.serialization import *
from gradloom.frontends.mindspore.train.summary import SummaryRecord

__getattr__ = refuse_others(__name__)
