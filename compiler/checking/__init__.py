"""Finds where the forms of one step, run on the same real data, part ways."""
