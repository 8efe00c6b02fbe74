"""Reductions, running totals, order and counts."""
