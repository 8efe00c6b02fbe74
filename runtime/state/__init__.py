"""What outlives a run: parameters' buffers, served tables and the prefetch queue."""

# Pickles made by release 0.1 name this here.
from gradloom.runtime.state.state import State  # noqa: F401
