"""Quantizing a network of any frontend, by editing what it has just added to the trace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Value
from gradloom.compiler.ops.quantization import BITS
from gradloom.compiler.passes.quantization.lower_to_int8 import int8_obstacle
from gradloom.compiler.passes.quantization.marking import (
    PRODUCTS,
    find_layers,
    mark_layers,
    place_of,
)
from gradloom.compiler.pipeline import FORWARD, run_passes
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.runtime import State

_Result = TypeVar("_Result")
BATCH_SHARE = 0.05
"""Of each training batch in an activation's range."""


def require_bits(bits: int) -> None:
    if bits not in BITS:
        raise bad_value(f"'bits' must be one of {BITS}, not {bits!r}")


@dataclass(frozen=True)
class Report:
    quantized: Sequence[str]
    left_in_float: Sequence[tuple[str, str]]
    """Each such layer, with the reason."""
    weight_bytes: int
    """Of all layers' weights, with a float scale and bias for each channel."""

    def __str__(self) -> str:
        total = len(self.quantized) + len(self.left_in_float)
        lines = [f"{len(self.quantized)} of {total} layers are quantized"]
        return "\n".join(
            lines + [f"  {name} stays in float: {why}" for name, why in self.left_in_float]
        )


def _report(layers: Sequence[tuple[Node, str, str | None]]) -> Report:
    sizes = [
        (node.inputs[1].type.nbytes if why else node.inputs[1].type.size) + 8 * node.output.shape[1]
        for node, _, why in layers
    ]
    left = [(name, why) for _, name, why in layers if why]
    return Report([name for _, name, why in layers if not why], left, sum(sizes))


@dataclass(frozen=True)
class Survey:
    report: Report
    statistics: Mapping[State, tuple[State, State]]
    """The moving mean and variance that go with each batch norm's gamma."""


def survey(graph: Graph, states: Sequence[State], names: Mapping[State, str]) -> Survey:
    """What can be quantized in a network that was traced for inference."""
    held = dict(zip(graph.state_params, states, strict=True))
    parameters = {param: names[state] for param, state in held.items() if state in names}
    found = [(x.node, x.name, x.obstacle) for x in find_layers(graph.nodes, parameters)]
    norms = [node.inputs for node in graph.nodes if isinstance(node.op, ops.BatchNormInference)]
    vectors = [
        [held[x[n]] for n in (1, 3, 4)] for x in norms if all(x[n] in held for n in (1, 3, 4))
    ]
    return Survey(_report(found), {gamma: (mean, variance) for gamma, mean, variance in vectors})


def with_quantizers(
    call: Callable[[], _Result],
    names: Mapping[State, str],
    ranges: Mapping[str, tuple[State, State]],
    statistics: Mapping[State, tuple[State, State]],
    bits: int,
    share: float,
) -> _Result:
    """Trace a call and mark its layers. `share` is the batch's in each range; 0 keeps them."""
    frame = tracing_frame()

    def read(state: State) -> Value:
        return frame.own(frame.read(state, names.get(state)))

    def quantize_input(name: str, x: Value) -> Value:
        mark = ops.Quantizer(bits, training=share > 0, share=share or 1.0)
        ends = [ops.cast(read(state), x.dtype) for state in ranges[name]]
        y, *ends, _ = mark.emit(x, *ends, ops.constant(0, DType.I32))
        for state, end in zip(ranges[name], ends, strict=True) if share else ():
            frame.write(state, ops.cast(end, state.type.dtype))
        return y

    parameters = {read(state): name for state, name in names.items()}
    moving = {read(gamma): (read(pair[0]), read(pair[1])) for gamma, pair in statistics.items()}
    start, result = len(frame.graph.nodes), call()
    found = find_layers(frame.graph.nodes[start:], parameters)
    layers = {x.node: x.name for x in found if not x.obstacle and x.name in ranges}
    mark_layers(start, layers, quantize_input, moving, bits)
    return result


def with_integers(call: Callable[[], _Result]) -> _Result:
    """Trace a call, and ask for integer arithmetic wherever it has quantizers."""
    graph = tracing_frame().graph
    start, result = len(graph.nodes), call()
    for node in Graph(nodes=graph.nodes[start:]).walk():
        if isinstance(node.op, ops.Rounding):
            node.op = replace(node.op, integer=True)
    return result


def int8_report(graph: Graph) -> Report:
    layers = [node for node in run_passes(graph, FORWARD).walk() if isinstance(node.op, PRODUCTS)]
    return _report([(node, place_of(node), int8_obstacle(node)) for node in layers])
