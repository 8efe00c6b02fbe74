"""The clean-up that follows the passes that generate code."""

from gradloom.compiler.ir import Graph
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.canonicalize import algebra
from gradloom.compiler.passes.general.cse import cse
from gradloom.compiler.passes.general.fold_constants import fold_constants
from gradloom.compiler.passes.general.join_pads import join_pads
from gradloom.compiler.passes.general.one_hot_sums import one_hot_sums
from gradloom.compiler.passes.rewrite import RuleSet

_rules = RuleSet(algebra, one_hot_sums, fold_constants)


def simplify(graph: Graph, context: PassContext) -> None:
    """Apply algebra and fold constants, drop dead nodes, then merge common subexpressions."""
    join_pads(graph)
    (algebra if "fold-constants" in context.disabled else _rules)(graph, context)
    if "cse" not in context.disabled:
        cse(graph, context)
