"""Feeding, tracing and running a graph."""
