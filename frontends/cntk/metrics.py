"""Metrics."""

from gradloom.frontends.cntk.ops._criteria import classification_error

__all__ = ["classification_error"]
