"""MindSpore's names for the meanings in `common.arrays`: a row for each, and their binder."""
