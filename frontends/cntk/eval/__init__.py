"""Evaluation without training."""

from gradloom.frontends.cntk.eval.evaluator import Evaluator

__all__ = ["Evaluator"]
