"""What is behind `gradloom.frontends.trace` for a cell."""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, inline
from gradloom.frontends.common.script.location import bad_type, bad_usage
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.runtime import Program


def trace(network: Any, inputs: tuple[Any, ...]) -> Program:
    if not isinstance(network, Cell):
        raise bad_type(f"expected a Cell or a CNTK Function, not {type(network).__name__}")
    # Copies, so that one example may stand for several inputs.
    tensors = trees.map_leaves(
        Tensor, inputs, lambda x: is_plain_tensor(x) or isinstance(x, np.ndarray)
    )
    variant, arrays = network._variant(tensors, {})
    if variant.single_use:
        raise bad_usage(f"no one graph computes {network.cls_name}: {variant.single_use}")
    return Program(_with_constants(variant.graph, arrays[len(variant.key.types) :]), variant.states)


def _with_constants(traced: Graph, captured: list[Any]) -> Graph:
    """A trace may take the tensors that the code reads as its last inputs."""
    if not captured:
        return traced
    copy = traced.clone()
    fixed = dict(zip(copy.inputs[-len(captured) :], captured, strict=True))
    graph = Graph(copy.name, [x for x in copy.params if x not in fixed], state=copy.state)
    with Builder(graph):
        exits = inline(copy, [ops.Constant(fixed[x])() if x in fixed else x for x in copy.params])
    graph.results = exits[: len(copy.results)]
    graph.updates = dict(zip(copy.updates, exits[len(copy.results) :], strict=True))
    return graph
