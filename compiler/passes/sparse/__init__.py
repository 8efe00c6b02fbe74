"""Narrows the work on a table to the rows that a step touches, and to a rank's stripe."""
