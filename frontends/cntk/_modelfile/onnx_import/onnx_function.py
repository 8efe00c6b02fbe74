"""An ONNX model as a function: a node for each output, which reads the inputs and the weights."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, ValueInfoProto

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, unbatched
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk._modelfile.dictionary import FormatError
from gradloom.frontends.cntk._modelfile.onnx_import import (  # noqa: F401 - They add meanings.
    onnx_arithmetic,
    onnx_moves,
    onnx_networks,
    onnx_regions,
)
from gradloom.frontends.cntk._modelfile.onnx_import.onnx_calls import (
    OnnxTensor,
    element_type,
    stored_array,
    trace_graph,
)
from gradloom.frontends.cntk._modelfile.reading import explaining, name_and_bytes
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, FreeDimension, Variable
from gradloom.frontends.common.script.location import unsupported


@dataclass(repr=False)
class OnnxProgram:
    graph: GraphProto
    opset: int
    operands: dict[str, DType]
    """The inputs and then the weights, with their types in the file."""
    settings: dict[str, Array]
    """The other initializers: integers, and single numbers."""


@rule("OnnxModel")
def _traced(context: Context, *operands: Value, program: OnnxProgram, output: int) -> Value:
    scope = dict[str, OnnxTensor](program.settings)
    given = zip(program.operands.items(), context.node.inputs, operands, strict=True)
    for (name, dtype), variable, x in given:
        scope[name] = ops.cast(x if variable.dynamic_axes else unbatched(x), dtype)
    result = trace_graph(program.graph, program.opset, ChainMap(scope))[output]
    result = ops.cast(result, DType.of(context.node.outputs[0].dtype))
    if not any(x.dynamic_axes for x in context.node.inputs):
        return ops.reshape(result, (1, *result.shape))
    require(result.shape[:1] == operands[0].shape[:1], "the result does not have the batch first")
    return result


def load_onnx(model: Any) -> FunctionNode:
    name, data = name_and_bytes(model)
    with explaining(name):
        return _function(_parsed(data))


def _parsed(data: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError:
        model = ModelProto()
    if not (model.graph.output and model.opset_import):
        raise FormatError("is cut short, or is not an ONNX model")
    return model


def _function(model: ModelProto) -> FunctionNode:
    stored = {x.name: stored_array(x) for x in model.graph.initializer}
    declared = [x for x in model.graph.input if x.name not in stored]
    if not declared:
        raise unsupported("an ONNX model without inputs")
    has_batch = all(map(_starts_with_batch, [*declared, *model.graph.output]))
    weights = {key: x for key, x in stored.items() if x.dtype.kind == "f" and x.size > 1}
    variables = [_input(x, has_batch) for x in declared]
    variables += [Constant(x, dtype=_held_as(x.dtype), name=key) for key, x in weights.items()]

    dtypes = {x.name: element_type(x.type.tensor_type.elem_type) for x in declared}
    dtypes |= {key: DType.of(x.dtype) for key, x in weights.items()}
    opset = max(x.version for x in model.opset_import if x.domain in ("", "ai.onnx"))
    graph = GraphProto(node=model.graph.node, output=model.graph.output)
    settings = {key: x for key, x in stored.items() if key not in weights}
    program = OnnxProgram(graph, opset, dtypes, settings)
    nodes = [
        make_node("OnnxModel", list(variables), {"program": program, "output": number}, x.name)
        for number, x in enumerate(graph.output)
    ]
    return nodes[0] if len(nodes) == 1 else make_node("Combine", [x.outputs[0] for x in nodes], {})


def _starts_with_batch(info: ValueInfoProto) -> bool:
    first = info.type.tensor_type.shape.dim[:1]
    return any(x.dim_param.lower() in ("batch", "batch_size", "n") for x in first)


def _held_as(dtype: Any) -> Any:
    """CNTK's variables are all floats."""
    return np.float64 if dtype == np.float64 else np.float32


def _input(info: ValueInfoProto, has_batch: bool) -> Variable:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        raise unsupported(f"the ONNX input '{info.name[:80]}', which has no shape")
    shape = [x.dim_value if x.dim_value > 0 else FreeDimension for x in tensor.shape.dim]
    axes, dtype = [Axis.default_batch_axis()] * has_batch, element_type(tensor.elem_type)
    return Variable(shape[has_batch:], _held_as(dtype.numpy), dynamic_axes=axes, name=info.name)
