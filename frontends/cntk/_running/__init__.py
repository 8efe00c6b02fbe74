"""Feeding, tracing and running a graph."""

# Pickles made by release 0.1 name this here.
from gradloom.frontends.cntk._running.runner import Runner  # noqa: F401
