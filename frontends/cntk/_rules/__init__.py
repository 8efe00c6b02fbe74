"""What each of CNTK's primitives is in the IR. A file for each family."""

from gradloom.frontends.cntk._rules import elementwise, network, reductions, shaping, windows
from gradloom.frontends.cntk._rules.registry import RULES, Context

__all__ = ["RULES", "Context", "elementwise", "network", "reductions", "shaping", "windows"]
