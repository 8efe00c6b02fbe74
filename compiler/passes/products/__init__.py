"""Algebra on convolutions and matrix products, for devices whose time is their memory traffic."""
