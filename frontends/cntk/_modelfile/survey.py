"""What a model file holds, for tools that have no script to define its user functions."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import GradloomError, UnsupportedError
from gradloom.compiler.ir import Array, Graph, Location
from gradloom.frontends.cntk._graph.nodes import FunctionNode, leaves, nested_nodes
from gradloom.frontends.cntk._modelfile import reading
from gradloom.frontends.cntk._modelfile.criteria import predictions
from gradloom.frontends.cntk._modelfile.writing import Entries
from gradloom.frontends.cntk._running.inference import traced_for_inference
from gradloom.frontends.cntk._running.spans import find_spans
from gradloom.frontends.cntk.variables import Variable

_FREE_EXTENT, _STEPS = 224, 16


@dataclass
class ModelSurvey:
    tensors: dict[str, Array]
    graph: Graph | None = None
    """For inference on one sample. None if the model has something that cannot be traced."""
    notes: list[str] = field(default_factory=list)


def survey(path: Path) -> ModelSurvey:
    with reading.explaining(str(path)):
        top = reading.dictionary(path.read_bytes())
        found = ModelSurvey(_tensors(top))
    try:
        root = reading.build(top, str(path), user_functions=False)
    except UnsupportedError as error:
        found.notes.append(f"the graph is not shown: {error}")
        return found
    # No script line made these nodes, but only a location can carry a layer's name.
    for node in nested_nodes(root.outputs):
        node.location = Location(path.name, 0)
    try:
        with reading.explaining(str(path)):
            found.graph = _traced(root, found.notes)
    except GradloomError as error:
        found.notes.append(f"the graph is not shown: {error}")
    return found


def _tensors(top: Entries) -> dict[str, Array]:
    """Every layer calls its weights W, so each name gains that of the layer which reads it."""
    layers: dict[str, str] = {}
    for key in ("name", "block_function_op_name"):
        for function in top["primitive_functions"]:
            for uid in function["inputs"] if function.get(key) else ():
                layers.setdefault(uid, function[key])
    tensors, seen = {}, Counter[str]()
    for variable in (x for x in top["inputs"] if "value" in x):
        parts = layers.get(variable["uid"]), variable.get("name") or variable["uid"]
        name = stem = ".".join(filter(None, parts))
        while name in tensors:
            seen[stem] += 1
            name = f"{stem}_{seen[stem]}"
        tensors[name] = variable["value"].view(np.ndarray)
    return tensors


def _traced(root: FunctionNode, notes: list[str]) -> Graph:
    outputs = predictions(root.outputs)
    inputs = [x for x in leaves(outputs) if x.is_input]
    # A slice or a convolution might leave nothing of one step.
    steps = _STEPS if find_spans(outputs).measured else 1
    graph, *_ = traced_for_inference(outputs, {x: _sample(x, steps) for x in inputs})
    notes.append("traced for inference on one sample")
    if outputs != root.outputs:
        notes.append("the losses and metrics are left out")
    if any(x.has_sequence_axis() for x in inputs):
        notes.append(
            f"each sequence is taken to have {'one step' if steps == 1 else f'{steps} steps'}"
        )
    if any(extent < 0 for x in inputs for extent in x.shape):
        notes.append(f"each free extent is taken to be {_FREE_EXTENT}")
    return graph


def _sample(variable: Variable, steps: int) -> Array:
    shape = [_FREE_EXTENT if extent < 0 else extent for extent in variable.shape]
    return np.zeros([1, steps][: len(variable.dynamic_axes)] + shape, variable.dtype)
