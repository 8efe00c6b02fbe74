"""SciPy's spellings."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._core.exports import refuse_others as _refuse_others
from gradloom.frontends.mindspore.scipy import fft, linalg

__getattr__ = _refuse_others(__name__)
