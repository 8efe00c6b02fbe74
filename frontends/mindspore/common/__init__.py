"""Tensors, parameters, types and initializers."""
