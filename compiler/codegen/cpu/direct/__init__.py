"""Convolutions and matrix products by the direct method."""
