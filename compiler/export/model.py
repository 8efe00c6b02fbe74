"""Makes a whole ONNX model, with a free batch axis where the graph allows one."""

from collections.abc import Callable, Iterable, Sequence

from onnx import ModelProto, helper
from onnx.checker import MAXIMUM_PROTOBUF

from gradloom.compiler.errors import UnsupportedError, notice
from gradloom.compiler.export import batch, onnx_control, onnx_elementwise, onnx_shapes  # noqa: F401
from gradloom.compiler.export.batch import Batching, FixedBatchError, PerSample
from gradloom.compiler.export.traced import Traced
from gradloom.compiler.export.translator import OnnxValue, Translator
from gradloom.compiler.export.writer import describe

OPSET = 18
_IR_VERSION = 8
"""The oldest that has the opset. Runtimes refuse a version newer than they know."""


def to_onnx(
    traced: Traced,
    retrace: Callable[[int], Traced] | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
) -> ModelProto:
    """`retrace` traces at another batch size. The example's is the first extent of its inputs."""
    prepared, wished = traced.prepared(), (input_names, output_names)
    size = next((x.shape[0] for x in traced.inputs if x.rank), None)
    if retrace is None or size is None:
        return _model(prepared, Batching(), *wished)
    try:
        return _model(*_with_free_batch(traced, size, retrace), *wished)
    except FixedBatchError as reason:
        model = _model(prepared, Batching(), *wished)
        notice(f"{reason}, so the exported model takes only batches of {size}")
        return model


def _with_free_batch(
    example: Traced, size: int, retrace: Callable[[int], Traced]
) -> tuple[Traced, Batching]:
    sizes = batch.probe_sizes(size)
    first, second = (_probe(retrace, other) for other in sizes)
    batch.require_same_steps(example.graph, first.graph)
    first = first.prepared()
    batching = batch.compare(first, second.prepared(), sizes)
    shapes_at_size = [batching.shape_at(x, size) for x in first.graph.results]
    if shapes_at_size != [x.shape for x in example.graph.results]:
        raise FixedBatchError("the results have another form at other batch sizes")
    return first, batching


def _probe(retrace: Callable[[int], Traced], size: int) -> Traced:
    try:
        return retrace(size)
    except Exception as error:  # The script's own code runs, and may refuse in any way.
        raise FixedBatchError(f"the network fails on a batch of {size} ({error})") from None


def _named(stem: str, count: int, wished: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """The wished names, unless one is empty or repeats."""
    if len(set(wished) - {"", *taken}) == count:
        return list(wished)
    while any(name.startswith(stem) for name in taken):
        stem = f"_{stem}"
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def _model(
    traced: Traced, batching: Batching, input_names: Sequence[str], output_names: Sequence[str]
) -> ModelProto:
    t, graph = Translator(batching), traced.graph
    names = dict(zip(traced.inputs, _named("input", len(traced.inputs), input_names), strict=True))
    inputs = [describe(name, x.dtype, t.extents(x)) for x, name in names.items()]
    if leader := next((x for x in names if t.extents(x)[:1] == (PerSample(1),)), None):
        t.batch = t.emit("Shape", names[leader], end=1)
    results = t.run(graph, [OnnxValue(names.get(x, ""), traced.bound.get(x)) for x in graph.params])
    outputs = []
    for x, result, name in zip(
        graph.results,
        results,
        _named("output", len(results), output_names, names.values()),
        strict=True,
    ):
        t.add("Identity", [t.name(result)], [name])
        outputs.append(describe(name, x.dtype, t.extents(x)))
    model = helper.make_model(
        t.graph(graph.name, inputs, outputs),
        producer_name="gradloom",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
    )
    initializers = list(t.initializers(model.graph))
    if sum(len(x.raw_data) for x in initializers) > MAXIMUM_PROTOBUF:
        raise UnsupportedError("the model's weights exceed the 2 GB that one ONNX file can hold")
    model.graph.initializer.extend(initializers)
    return model
