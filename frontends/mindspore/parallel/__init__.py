"""Settings for training on several ranks."""
