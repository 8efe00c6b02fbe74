"""`mindspore.dataset.vision.utils`, at its import path before 1.0."""

from gradloom.frontends.mindspore.dataset.vision.utils import *  # noqa: F403
