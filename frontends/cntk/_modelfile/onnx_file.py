"""Writes a function as ONNX, without the outputs that only training needs."""

from collections.abc import Sequence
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
from gradloom.frontends.cntk._running.runner import traced_for_inference
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value, unsupported

_EXAMPLE_BATCH, _EXAMPLE_EXTENT = 3, 480
"""The second can be halved often, as networks that go down in scale and up again need."""


def save_onnx(root: FunctionNode, filename: Any) -> None:
    outputs = predictions(root.outputs)
    if outputs != root.outputs:
        notice(f"the losses and metrics are left out of {filename}")
    write_onnx(outputs, filename)


def write_onnx(outputs: Sequence[Variable], filename: Any) -> None:
    inputs = [x for x in leaves(outputs) if x.is_input]
    for variable in inputs:
        if variable.has_sequence_axis():
            raise unsupported(f"exporting {variable}, which has a sequence axis")
    if users := [node.name for node in nested_nodes(outputs) if node.user]:
        raise bad_value(f"the user function '{users[0]}' is Python, and cannot be exported")

    names = [[x.name for x in side] for side in (inputs, outputs)]
    at_batch = partial(_traced, inputs, outputs)
    if any(n < 0 for x in inputs for n in x.shape):
        model = to_onnx(at_batch(_EXAMPLE_BATCH, BATCH), None, *names)
    elif any(x.dynamic_axes for x in inputs):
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
        sample = [_EXAMPLE_EXTENT if n < 0 else n for n in x.shape]
        zeros[x] = np.zeros([size] * bool(x.dynamic_axes) + sample, x.dtype)
        free += [(number, axis) for axis, n in enumerate(x.shape, 1) if n < 0]
    work = traced_for_inference(outputs, zeros, symbol)
    weights = zip(work.graph.state_params, (x.read() for x in work.states), strict=True)
    traced = Traced(work.graph, dict(weights))
    traced.require_symbols(free, work.guards)
    return traced
