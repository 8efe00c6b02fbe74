"""CNTK's API on Gradloom. `gradloom run` makes `import cntk` load this package."""
# ruff: noqa: F401, F403

import importlib
import os
import sys
from typing import Any

import numpy as np

# The operators come first: layers are built from them as they load.
from gradloom.frontends.cntk.ops import *

# isort: split
from gradloom.frontends.cntk import (
    _beta_utils,
    axis,
    cntk_py,
    contrib,
    core,
    debugging,
    device,
    eval,
    initializer,
    internal,
    io,
    layers,
    learners,
    logging,
    losses,
    metrics,
    misc,
    ops,
    random,
    train,
    variables,
)
from gradloom.frontends.cntk._paths import MOVED as _MOVED
from gradloom.frontends.cntk.core import *
from gradloom.frontends.cntk.default_options import *
from gradloom.frontends.cntk.device import *
from gradloom.frontends.cntk.eval import *
from gradloom.frontends.cntk.initializer import *
from gradloom.frontends.cntk.io import INFINITELY_REPEAT, MinibatchData
from gradloom.frontends.cntk.learners import *
from gradloom.frontends.cntk.losses import *
from gradloom.frontends.cntk.metrics import *
from gradloom.frontends.cntk.train import *
from gradloom.frontends.cntk.variables import *
from gradloom.frontends.common.script.location import missing_name

__version__ = "2.7"
DATATYPE = np.float32
C = sys.modules[__name__]
"""Scripts rely on getting this from a star import, like `np`, `os` and `sys`."""


def __getattr__(name: str) -> Any:
    if name in _MOVED:
        return importlib.import_module(f"{__name__}.{_MOVED[name]}")
    # The betas had these modules' names here too.
    for module in (io, layers, _beta_utils):
        if not name.startswith("_") and name in vars(module):
            return getattr(module, name)
    raise missing_name(__name__, name)
