"""Making tensors, and moving their elements without arithmetic."""
