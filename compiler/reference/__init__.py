"""The NumPy meaning of a graph, which every pass and kernel is held to."""
