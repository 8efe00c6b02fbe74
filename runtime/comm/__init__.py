"""Ranks: starting them, collectives between them, and ending them all when one fails."""
