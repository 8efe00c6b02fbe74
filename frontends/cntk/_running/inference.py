"""The graph that `eval` would run, for tools that work on it."""

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.cntk._graph.nodes import leaves
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.runner import Runner, TracedWork
from gradloom.frontends.cntk._running.sequencer import Sequencer
from gradloom.frontends.cntk.variables import Variable


def traced_for_inference(
    outputs: Sequence[Variable], arguments: Any, batch: str | None = None
) -> TracedWork:
    """`batch` names a symbol for the batch, and asks for one for each free extent too."""
    data = feed([x for x in leaves(outputs) if x.is_input], arguments)
    Sequencer(reuses=False).complete(data, outputs, training=False)
    data.sequences.left = None
    runner = Runner("model", lambda lower, *_: lower(outputs, False))
    return runner.trace(data, data.operands(), None, data.free_axes(batch) if batch else {})
