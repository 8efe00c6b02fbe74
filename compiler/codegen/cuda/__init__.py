"""Kernel generators for NVIDIA GPUs, and their printer of CUDA C."""
