"""Calls Python functions as compiled graphs, with their control flow."""

# Pickles made by release 0.1 name these here.
from gradloom.frontends.common.compiled.calls import Dialect, TraceCache  # noqa: F401
