"""What each of CNTK's primitives is in the IR. A file for each family."""

from gradloom.frontends.cntk._graph.rules import (  # noqa: F401 - They fill RULES.
    crop_rules,
    elementwise_rules,
    looping_rules,
    network_rules,
    random_rules,
    ranking_rules,
    reduction_rules,
    sequence_rules,
    shape_rules,
    window_rules,
)
from gradloom.frontends.cntk._graph.rules.registry import RULES, Context, form_of
from gradloom.frontends.cntk._graph.rules.sequence_steps import SequenceSteps

__all__ = ["RULES", "Context", "SequenceSteps", "form_of"]
