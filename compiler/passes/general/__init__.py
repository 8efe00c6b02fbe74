"""Passes that every graph goes through, and that the other passes clean up with."""
