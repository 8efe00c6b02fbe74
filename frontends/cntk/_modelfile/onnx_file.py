"""Writes a function as ONNX, without the outputs that only training needs."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.export import Traced, to_onnx
from gradloom.compiler.export.batch import BATCH
from gradloom.frontends.cntk._graph.nodes import FunctionNode, leaves, nested_nodes
from gradloom.frontends.cntk._modelfile.criteria import predictions
from gradloom.frontends.cntk._modelfile.writing import write_file
from gradloom.frontends.cntk._running.full_sequences import traced_on_full_sequences
from gradloom.frontends.cntk._running.inference import traced_for_inference
from gradloom.frontends.cntk._running.runner import TracedWork
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value

_EXAMPLE_BATCH, _EXAMPLE_STEPS, _EXAMPLE_EXTENT = 3, 101, 480
"""The last can be halved often, as networks that go down in scale and up again need."""


def save_onnx(root: FunctionNode, filename: Any) -> None:
    outputs = predictions(root.outputs)
    if outputs != root.outputs:
        notice(f"the losses and metrics are left out of {filename}")
    write_onnx(outputs, filename)


def write_onnx(outputs: Sequence[Variable], filename: Any) -> None:
    inputs = [x for x in leaves(outputs) if x.is_input]
    if users := [node.name for node in nested_nodes(outputs) if node.user]:
        raise bad_value(f"the user function '{users[0]}' is Python, and cannot be exported")

    names = [[x.name for x in side] for side in (inputs, outputs)]
    at_batch = partial(_traced, inputs, outputs)
    has_sequences = any(x.has_sequence_axis() for x in _all_variables(outputs))
    if has_sequences or not all(x.dynamic_axes for x in inputs):
        model = to_onnx(_traced_with_own_axes(inputs, outputs), None, *names)
    elif any(n < 0 for x in inputs for n in x.shape):
        model = to_onnx(at_batch(_EXAMPLE_BATCH, BATCH), None, *names)
    elif inputs:
        model = to_onnx(at_batch(1), at_batch, *names, with_symbol=lambda n: at_batch(n, BATCH))
    else:
        model = to_onnx(at_batch(1), None, *names)
    write_file(Path(filename), model.SerializeToString())


def _traced(
    inputs: Sequence[Variable], outputs: Sequence[Variable], size: int, symbol: str | None = None
) -> Traced:
    """With a `symbol` for the batch, each free extent gets one too."""
    zeros, free = {}, []
    for number, x in enumerate(inputs):
        zeros[x] = np.zeros([size, *_example_sample(x)], x.dtype)
        free += [(number, axis) for axis, n in enumerate(x.shape, 1) if n < 0]
    return _with_weights(traced_for_inference(outputs, zeros, symbol), free)


def _traced_with_own_axes(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Traced:
    """As in the files that CNTK exports: (step, batch, ...), less the axes that an input lacks."""
    axes = list(dict.fromkeys(x._sequence_axis for x in inputs if x._sequence_axis))
    zeros, free = {}, dict[tuple[int, int], str | None]()
    for number, x in enumerate(inputs):
        extents: list[tuple[int, str | None]] = [(_EXAMPLE_BATCH, BATCH)] * bool(x.dynamic_axes)
        if x._sequence_axis:
            place = axes.index(x._sequence_axis)
            extents.insert(0, (_EXAMPLE_STEPS + place, f"sequence{place + 1 if place else ''}"))
        free |= {(number, axis): name for axis, (_, name) in enumerate(extents)}
        free |= {(number, axis): None for axis, n in enumerate(x.shape, len(extents)) if n < 0}
        zeros[x] = np.zeros([n for n, _ in extents] + _example_sample(x), x.dtype)
    return _with_weights(traced_on_full_sequences(outputs, zeros, free, batch_first=False), free)


def _all_variables(outputs: Sequence[Variable]) -> list[Variable]:
    return [*outputs, *(x for node in nested_nodes(outputs) for x in node.inputs)]


def _example_sample(variable: Variable) -> list[int]:
    return [_EXAMPLE_EXTENT if n < 0 else n for n in variable.shape]


def _with_weights(work: TracedWork, free: Iterable[tuple[int, int]]) -> Traced:
    weights = zip(work.graph.state_params, (x.read() for x in work.states), strict=True)
    traced = Traced(work.graph, dict(weights))
    traced.require_symbols(free, work.guards)
    return traced
