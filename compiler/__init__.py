"""The compiler: graphs in, graphs and code out. Nothing here runs a kernel."""

# Importing the ops registers them, which the parser and the operators of Value rely on.
from gradloom.compiler import ops

__all__ = ["ops"]
