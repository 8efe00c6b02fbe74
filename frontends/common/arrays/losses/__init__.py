"""Losses, and other measures of how far a result is from its target."""
