"""What is known of one minibatch's sequences before it runs, and the arrays that tell the graph."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._running.lanes import assign_lanes
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable


class SequenceOperand(NamedTuple):
    key: Hashable
    array: Array
    symbol: str
    """The name of its first extent."""


@dataclass
class BatchSequences:
    lengths: dict[Axis, Array] = field(default_factory=dict)
    resumed: dict[Axis, Array] = field(default_factory=dict)
    """For each sequence, the one of the previous minibatch that it goes on from, or else -1."""
    spans: Mapping[Variable, Axis] = field(default_factory=dict)
    """The axis under which `lengths` has a variable's, if that is not its own."""
    carried: dict[FunctionNode, Array] = field(default_factory=dict)
    """What each past_value starts from in the sequences that go on."""
    left: dict[FunctionNode, Array] | None = None
    """Where a run puts the last steps that each past_value has seen."""

    def span(self, variable: Variable) -> Axis | None:
        return self.spans.get(variable) or variable._sequence_axis

    @property
    def are_ragged(self) -> bool:
        return any(x.min() != x.max() for x in self.lengths.values() if len(x))

    @property
    def will_vary(self) -> bool:
        """Whether the next minibatch's counts are likely to differ, so that they are symbols."""
        return self.are_ragged or any(len(x) == 1 and x[0] > 1 for x in self.lengths.values())

    @property
    def form(self) -> Hashable:
        """What a compiled graph depends on, beside the operands' types."""
        return tuple(self.lengths), tuple(self.resumed), tuple(self.carried), self.left is None

    def symbol(self, variable: Variable) -> str:
        """The name for its number of rows."""
        span = self.span(variable)
        return "b" if span is None else self._symbol("n", span)

    def _symbol(self, letter: str, span: Axis) -> str:
        number = list(self.lengths).index(span)
        return f"{letter}{number + 1}" if number else letter

    def operands(self) -> Iterator[SequenceOperand]:
        for span, given in self.lengths.items():
            lengths, rows = given.astype(np.int32), self._symbol("n", span)
            starts = np.cumsum(lengths, dtype=np.int32) - lengths
            owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
            numbers = np.arange(len(owners), dtype=np.int32) - starts[owners]
            yield SequenceOperand((span, "lengths"), lengths, "b")
            yield SequenceOperand((span, "starts"), starts, "b")
            yield SequenceOperand((span, "owners"), owners, rows)
            yield SequenceOperand((span, "numbers"), numbers, rows)
            # A symbol gets its value from an axis of some input.
            ticks = np.zeros(lengths.max(initial=0), np.int32)
            yield SequenceOperand((span, "ticks"), ticks, self._symbol("t", span))
            lanes, cells = assign_lanes(lengths)
            yield SequenceOperand((span, "cells"), cells, "b")
            yield SequenceOperand(
                (span, "lanes"), np.zeros(lanes, np.int32), self._symbol("l", span)
            )
        yield from (
            SequenceOperand((span, "goes on"), x >= 0, "b") for span, x in self.resumed.items()
        )
        yield from (SequenceOperand(node, state, "b") for node, state in self.carried.items())
