"""The layers that have parameters."""
