"""Activations, dropout, attention and recurrent layers."""
