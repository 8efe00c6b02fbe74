"""This process and its machine. Every Python process loads this, so it imports nothing."""
