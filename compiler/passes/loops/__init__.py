"""Moves work out of scans, to before and after them."""
