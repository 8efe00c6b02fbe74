"""cntk.logging, which early releases called cntk.utils."""
# ruff: noqa: F401, F403

import sys  # Scripts rely on getting this from a star import.

from gradloom.frontends.cntk.debugging import *
from gradloom.frontends.cntk.io import TraceLevel
from gradloom.frontends.cntk.logging import graph, progress_print
from gradloom.frontends.cntk.logging.graph import *
from gradloom.frontends.cntk.logging.progress_print import *
