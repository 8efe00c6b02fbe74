"""Kernels for CPUs: tiled loop nests, and their translation to LLVM."""
