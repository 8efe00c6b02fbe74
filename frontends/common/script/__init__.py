"""The user's script. Every Python process loads this, so it imports nothing."""
