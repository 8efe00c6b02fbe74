"""What a conformance case uses to report values. Runs on Python 3.6 and later."""

import atexit
import json
import os

import numpy as np

FILES = os.environ.get(
    "PROBE_FILES", os.path.join(os.path.dirname(os.path.abspath(__file__)), "files")
)
RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", os.environ.get("PMI_RANK", "0")))

_values = {}
_tolerances = {}


def record(name, value, rtol=1e-4, atol=1e-5):
    """Report an array, a number, a string or a list of strings under a unique name."""
    if name in _values:
        raise KeyError("recorded twice: " + name)
    array = np.array(value.asnumpy() if hasattr(value, "asnumpy") else value)
    if array.dtype == object:
        raise TypeError("%s is not a plain array: %r" % (name, value))
    _values[name] = array
    _tolerances[name] = [rtol, atol]


def record_error(name, action):
    """Report which built-in exception class `action()` raises, or that it raises none."""
    try:
        action()
    except Exception as error:
        record(name, next(c for c in type(error).__mro__ if c.__module__ == "builtins").__name__)
    else:
        record(name, "no error")


def data(seed, *shape, scale=1.0):
    """Normal float32 values that are the same on every NumPy version."""
    return (np.random.RandomState(seed).standard_normal(shape) * scale).astype(np.float32)


@atexit.register
def _save():
    if "PROBE_OUT" in os.environ:
        path = os.path.join(os.environ["PROBE_OUT"], "rank%d.npz" % RANK)
        np.savez(path, __tolerances__=json.dumps(_tolerances), **_values)
