"""Functions that are computed element by element."""
