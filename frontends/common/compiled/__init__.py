"""Calls Python functions as compiled graphs, with their control flow."""
