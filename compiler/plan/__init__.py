"""Turns a scheduled graph into steps over buffers, and packs the buffers into an arena."""
