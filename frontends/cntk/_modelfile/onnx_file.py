"""Writes a function as ONNX, without the outputs that only training needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.export import Traced, to_onnx
from gradloom.frontends.cntk._graph.nodes import FunctionNode, leaves, nested_nodes
from gradloom.frontends.cntk._modelfile.criteria import predictions
from gradloom.frontends.cntk._modelfile.writing import write_file
from gradloom.frontends.cntk._running.runner import traced_for_inference
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value, unsupported


def save_onnx(root: FunctionNode, filename: Any) -> None:
    outputs = predictions(root.outputs)
    if outputs != root.outputs:
        notice(f"the losses and metrics are left out of {filename}")
    write_onnx(outputs, filename)


def write_onnx(outputs: Sequence[Variable], filename: Any) -> None:
    inputs = [x for x in leaves(outputs) if x.is_input]
    for variable in inputs:
        if variable.has_sequence_axis() or min(variable.shape, default=0) < 0:
            raise unsupported(f"exporting {variable}, which has a sequence axis or a free extent")
    if users := [node.name for node in nested_nodes(outputs) if node.user]:
        raise bad_value(f"the user function '{users[0]}' is Python, and cannot be exported")

    def at_batch(size: int) -> Traced:
        zeros = {x: np.zeros((size,) * bool(x.dynamic_axes) + x.shape) for x in inputs}
        graph, states = traced_for_inference(outputs, zeros)
        return Traced(graph, dict(zip(graph.state_params, (x.read() for x in states), strict=True)))

    batched = any(x.dynamic_axes for x in inputs)
    names = [[x.name for x in side] for side in (inputs, outputs)]
    model = to_onnx(at_batch(1), at_batch if batched else None, *names)
    write_file(Path(filename), model.SerializeToString())
