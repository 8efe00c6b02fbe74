"""ONNX's branches and loops."""

from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Value
from gradloom.compiler.ops.scan import closed_region
from gradloom.frontends.cntk._modelfile.onnx_import.onnx_calls import (
    OnnxCall,
    OnnxTensor,
    as_value,
    means,
)
from gradloom.frontends.common.arrays.basics import numeric


def _scalar(x: OnnxTensor) -> Value:
    return ops.reshape(as_value(x), ())


@means("If")
def branch(call: OnnxCall, condition: OnnxTensor) -> list[Value]:
    keys = ("then_branch", "else_branch")
    closed = [closed_region(partial(call.run, call[key], []), []) for key in keys]
    outer = list(dict.fromkeys(x for _, captured in closed for x in captured))
    for region, captured in closed:
        region.params = [captured[x] if x in captured else Value(x.type) for x in outer]
    return ops.If().emit(_scalar(condition), *outer, regions=[region for region, _ in closed])


@means("Loop")
def loop(
    call: OnnxCall, most: OnnxTensor | None, goes: OnnxTensor | None, *starts: OnnxTensor
) -> list[Value]:
    """It carries the count of turns, and whether there is to be another."""
    if len(call["body"].output) > 1 + len(starts):
        raise call.refusal("outputs that grow with each turn")

    def goes_on(turns: Value, wish: OnnxTensor | None) -> Value:
        flag = ops.constant(True) if goes is None or wish is None else _scalar(wish)
        return flag if most is None else flag & (turns < _scalar(most))

    def turn() -> list[Value]:
        wish, *new = call.run(call["body"], carried)
        return [carried[0] + 1, goes_on(carried[0] + 1, wish), *new]

    none = ops.constant(0, DType.I64)
    first = [none, goes_on(none, goes), *map(as_value, starts)]
    carried = [Value(x.type) for x in first]
    body, captured = closed_region(turn, carried)
    body.params = [*carried, *captured.values()]
    test = Graph("test", [Value(x.type) for x in body.params])
    test.results = [test.params[1]]
    return ops.While(len(first)).emit(*first, *captured, regions=[test, body])[2:]


@means("Scan")
def scan(call: OnnxCall, *operands: OnnxTensor) -> list[Value]:
    if call.opset < 9:
        raise call.refusal("the early form with a batch axis")
    values, count = list(map(as_value, operands)), len(operands) - call["num_scan_inputs"]
    stacked = len(call["body"].output) - count
    call.only("scan_input_axes", [0] * (len(values) - count))
    call.only("scan_output_axes", [0] * stacked)
    taken = call.get("scan_input_directions", [0] * (len(values) - count))
    given = call.get("scan_output_directions", [0] * stacked)

    def step(state: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        made = call.run(call["body"], [*state, *slices])
        return made[:count], made[count:]

    def turned(tensors: list[Value], directions: list[int]) -> list[Value]:
        """The IR's scan has one direction, which is that of the first sequence."""
        pairs = zip(tensors, directions, strict=True)
        return [x if way == taken[0] else numeric.flip(x, (0,)) for x, way in pairs]

    sequences = turned(values[count:], taken)
    last, stacks = ops.scan(step, values[:count], sequences, reverse=bool(taken[0]))
    return [*last, *turned(stacks, given)]
