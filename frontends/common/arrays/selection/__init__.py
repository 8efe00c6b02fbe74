"""Reading and writing at positions that are data."""
