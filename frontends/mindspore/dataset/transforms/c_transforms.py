"""The import path of the general transforms before 2.0."""

from gradloom.frontends.mindspore.dataset.transforms.transforms import *  # noqa: F403
