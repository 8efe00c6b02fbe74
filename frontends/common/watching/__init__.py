"""Finds out what Python state some code reads and changes, so that its trace can be reused."""
