"""Turns one step into a loop that feeds itself from the dataset queue."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, TensorType, Value, build_region, inline
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.deferred_checks import defer_checks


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
    step, runs_apart = Graph(**vars(graph)), context.target.has_own_memory
    batch = tuple(value.type for value in step.inputs)
    written = list(step.updates)
    read_only = [param for param in step.state_params if param not in step.updates]
    deferred = defer_checks(step, context) if runs_apart else None
    records = deferred.records if deferred else []
    steps = Value(TensorType(DType.I64), "steps")
    first_record = 1 + len(step.results) + len(written)
    carried = first_record + len(records)

    def test(params: list[Value]) -> list[Value]:
        wanted = params[0] < params[carried]
        if deferred:
            wanted = deferred.unless_failed(wanted, params[first_record])
        return [ops.QueueHas(batch, counted=runs_apart)(wanted)]

    def body(params: list[Value]) -> list[Value]:
        state = [*params[1 + len(step.results) : carried], *params[carried + 1 :]]
        arguments = dict(zip([*written, *records, *read_only], state, strict=True))
        arguments.update(zip(step.inputs, ops.Dequeue(batch).emit(), strict=True))
        return [params[0] + 1, *inline(step, [arguments[param] for param in step.params])]

    graph.params, graph.nodes = [steps, *graph.state_params], []
    with Builder(graph):
        outputs, blank = _zeros(step.results), _zeros(records)
        operands = [ops.constant(0, DType.I64), *outputs, *written, *blank, steps, *read_only]
        operands[0].name = "step"
        regions = [build_region("test", operands, test), build_region("body", operands, body)]
        finals = ops.While(carried).emit(*operands, regions=regions)
        if deferred:
            deferred.report(finals[first_record:])
    graph.results = finals[: 1 + len(outputs)]
    graph.updates = dict(zip(written, finals[1 + len(outputs) : first_record], strict=True))


def _zeros(values: Sequence[Value]) -> list[Value]:
    return [ops.full(value.type, 0) for value in values]
