"""Records what Python code does to tensors, and what that depended on."""
