"""Quantization-aware training and int8 inference: marking layers, and expanding the marks."""
