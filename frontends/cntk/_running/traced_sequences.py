"""A minibatch's sequences as the values of a trace."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from gradloom.compiler.ir import Value, dims
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules import SequenceSteps
from gradloom.frontends.cntk._graph.rules.sequence_rules import LONGEST_CARRIED
from gradloom.frontends.cntk._running.batch_sequences import BatchSequences
from gradloom.frontends.cntk._running.lanes import Lanes
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_usage, bad_value, unsupported


@dataclass
class TracedSequences:
    batch: BatchSequences
    values: Mapping[Hashable, Value]
    """For each of the batch's operands."""
    left: dict[FunctionNode, Value] = field(default_factory=dict)
    """What each past_value leaves for the next minibatch."""

    def steps(self, variable: Variable) -> SequenceSteps:
        span = self.batch.span(variable)
        if span not in self.batch.lengths:
            raise bad_value(f"no data gives the lengths of the sequences of {variable}")
        parts = {x: self.values[span, x] for x in ("lengths", "starts", "owners", "numbers")}
        return SequenceSteps(**parts, longest=self.values[span, "ticks"].shape[0])

    def lanes(self, variable: Variable) -> Lanes | None:
        """None if each sequence is sure to have a lane of its own."""
        steps, span = self.steps(variable), self.batch.span(variable)
        lanes = self.values.get((span, "lanes"))
        if lanes is None or dims.same(lanes.shape[0], steps.batch):
            return None
        return Lanes(steps, lanes.shape[0], self.values[span, "cells"])

    def carried(self, node: FunctionNode) -> tuple[Value, Value] | None:
        span = self.batch.span(node.outputs[0])
        if node.op != "PastValue" or span not in self.batch.resumed:
            return None
        if node not in self.values and node.attributes["offset"] > LONGEST_CARRIED:
            raise unsupported(f"delays of more than {LONGEST_CARRIED} steps across minibatches")
        if node not in self.values:
            raise bad_usage(
                "a sequence is to go on, but this function has run no earlier minibatch"
            )
        return self.values[span, "goes on"], self.values[node]
