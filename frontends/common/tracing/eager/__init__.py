"""Arithmetic outside any trace. Small ops run at once, and others wait to be run together."""
