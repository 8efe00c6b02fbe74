"""Turns one step into a loop that feeds itself from the dataset queue."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, TensorType, Value, build_region, inline
from gradloom.compiler.passes.context import PassContext


def sink_dataset(graph: Graph, context: PassContext) -> None:
    """Replace the graph's inputs with a step count, and run it that many times.

    The results become the number of steps run, then the last step's results. The loop ends early
    at a batch of another shape, which needs another variant of the graph.
    """
    if not graph.inputs:
        context.remarks.append(f"@{graph.name} has no input for a dataset to feed")
        return
    if any(isinstance(node.op, ops.Dequeue) for node in graph.walk()):
        context.remarks.append(f"@{graph.name} already reads the dataset queue")
        return
    step = Graph(**vars(graph))
    batch = tuple(value.type for value in step.inputs)
    written = list(step.updates)
    read_only = [param for param in step.state_params if param not in step.updates]
    steps = Value(TensorType(DType.I64), "steps")
    carried = 1 + len(step.results) + len(written)

    def test(params: list[Value]) -> list[Value]:
        return [ops.QueueHas(batch)(params[0] < params[carried])]

    def body(params: list[Value]) -> list[Value]:
        state = [*params[carried - len(written) : carried], *params[carried + 1 :]]
        arguments = dict(zip([*written, *read_only], state, strict=True))
        arguments.update(zip(step.inputs, ops.Dequeue(batch).emit(), strict=True))
        return [params[0] + 1, *inline(step, [arguments[param] for param in step.params])]

    graph.params, graph.nodes = [steps, *step.state_params], []
    with Builder(graph):
        outputs = [ops.full(value.type, 0) for value in step.results]
        operands = [ops.constant(0, DType.I64), *outputs, *written, steps, *read_only]
        operands[0].name = "step"
        regions = [build_region("test", operands, test), build_region("body", operands, body)]
        finals = ops.While(carried).emit(*operands, regions=regions)
    graph.results = finals[: 1 + len(outputs)]
    graph.updates = dict(zip(written, finals[1 + len(outputs) :], strict=True))
