"""The order of execution, and where each value lives."""
