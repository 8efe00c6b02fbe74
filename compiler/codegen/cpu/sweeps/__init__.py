"""Kernels that are bound by memory, and visit each element once."""
