"""Graph passes. Each takes a graph and a context, and edits the graph in place."""
