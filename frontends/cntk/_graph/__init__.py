"""The graph that a script builds: its nodes, their shapes and their meaning in the IR."""
