"""`mindspore.numpy.fft`: Fourier transforms, in NumPy's spellings."""

from gradloom.frontends.mindspore._api import binder as _binder

_binder.offer(globals(), "numpy.fft")
