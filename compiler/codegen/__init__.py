"""Turns fused regions into kernels: the loop IR, what targets share, and a folder per target."""
