"""Cosine transforms, in SciPy's spellings."""

from gradloom.frontends.mindspore._api import binder as _binder

_binder.offer(globals(), "scipy.fft")
