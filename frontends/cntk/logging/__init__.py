"""cntk.logging."""
# ruff: noqa: F401, F403

# Scripts rely on getting these from a star import.
import os
import sys
import time

from gradloom.frontends.cntk._switches import get_trace_level, set_trace_level
from gradloom.frontends.cntk.debugging import *
from gradloom.frontends.cntk.io import TraceLevel
from gradloom.frontends.cntk.logging import graph, progress_print
from gradloom.frontends.cntk.logging.graph import *
from gradloom.frontends.cntk.logging.progress_print import *
