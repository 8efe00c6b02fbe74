"""The functions behind `gradloom.frontends.quantize` and `to_int8`.

Each gives a block whose attributes ask for quantizers in its body. They hold the ranges too, so a
model file keeps them, and CNTK itself reads that file as the float model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Graph
from gradloom.frontends.cntk._running.inference import traced_for_inference
from gradloom.frontends.cntk._running.quantized_blocks import INT8, QUANTIZED, parameter_names
from gradloom.frontends.cntk.ops.functions import as_function, block
from gradloom.frontends.cntk.variables import Constant, Variable
from gradloom.frontends.common.training import quantizing
from gradloom.runtime import State


def _wrapped(model: Any, op_name: str) -> Any:
    model = as_function(model)
    inputs = model.arguments

    def body(*holes: Variable) -> Any:
        return model.clone("share", dict(zip(inputs, holes, strict=True)))

    wrapped = block(op_name, body, *inputs, name=model.name)
    wrapped._order = inputs
    return wrapped


def _traced(model: Any, inputs: Sequence[Any]) -> tuple[Graph, list[State]]:
    return traced_for_inference(model.outputs, _arguments(model, inputs))[:2]


def _arguments(model: Any, inputs: Sequence[Any]) -> Any:
    return inputs[0] if len(inputs) == 1 else model._bound(inputs, {})


def quantize(model: Any, inputs: Sequence[Any], bits: int) -> Any:
    quantizing.require_bits(bits)
    quantized = _wrapped(model, QUANTIZED)
    node = quantized._node
    found = quantizing.survey(*_traced(quantized, inputs), parameter_names(node.body.outputs))
    quantized.report = found.report
    ranges = {name: [Constant(np.zeros(1)) for _ in "<>"] for name in found.report.quantized}
    node.attributes.update(bits=bits, ranges=ranges, calibrating=True)
    # A clone has its own compiled forms, so none that sets the ranges stays behind.
    quantized.clone("share", {x: x for x in quantized.arguments}).eval(
        _arguments(quantized, inputs)
    )
    del node.attributes["calibrating"]
    return quantized


def to_int8(model: Any, inputs: Sequence[Any]) -> Any:
    integer = _wrapped(model, INT8)
    integer.report = quantizing.int8_report(_traced(integer, inputs)[0])
    return integer
