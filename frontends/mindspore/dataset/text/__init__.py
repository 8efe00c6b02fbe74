"""Vocabularies, tokenizers and the other transforms of strings."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.dataset.text import transforms, utils
from gradloom.frontends.mindspore.dataset.text.transforms import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.text.utils import *  # noqa: F403

__all__ = []
__all__ += transforms.__all__
__all__ += utils.__all__

__getattr__ = refuse_others(__name__)
