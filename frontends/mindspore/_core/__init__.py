"""The state and the types that the whole frontend shares. The original's modules export them."""
