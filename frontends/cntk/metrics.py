"""Metrics."""

from gradloom.frontends.cntk.ops._criteria import classification_error
from gradloom.frontends.cntk.ops.speech import edit_distance_error

__all__ = ["classification_error", "edit_distance_error"]
