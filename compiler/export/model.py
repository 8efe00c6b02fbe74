"""Makes a whole ONNX model, whose symbolic extents are named axes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from onnx import ModelProto, helper
from onnx.checker import MAXIMUM_PROTOBUF

from gradloom.compiler.errors import UnsupportedError, notice
from gradloom.compiler.export import batch, onnx_control, onnx_elementwise, onnx_shapes  # noqa: F401
from gradloom.compiler.export.batch import BATCH, FixedBatchError
from gradloom.compiler.export.traced import Traced
from gradloom.compiler.export.translator import FixedExtentError, OnnxValue, Translator
from gradloom.compiler.export.writer import describe
from gradloom.compiler.ir import Graph, dims
from gradloom.compiler.ir.assumptions import Assumptions, SizeGuard, broken
from gradloom.compiler.ir.sizing import ShapePattern, substituted

Retrace = Callable[[int], Traced]
OPSET = 18
_IR_VERSION = 8
"""The oldest that has the opset. Runtimes refuse a version newer than they know."""


def to_onnx(
    traced: Traced,
    retrace: Retrace | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    *,
    with_symbol: Retrace | None = None,
) -> ModelProto:
    """A graph without symbols has its batch freed if there is a way to trace it again.

    `retrace` traces at another batch size, and `with_symbol` does so with a symbol for it. The
    example's is the first extent of its inputs.
    """
    wished = input_names, output_names
    size = next((x.shape[0] for x in traced.inputs if x.rank), None)
    if retrace is None or size is None or traced.graph.sizes:
        return _model(traced.prepared(), *wished)
    try:
        for freed in _with_free_batch(traced, size, retrace, with_symbol):
            try:
                model = _model(freed, *wished)
            except FixedExtentError as error:
                reason = str(error)
                continue
            if limits := ", ".join(map(str, _limits(freed.graph))):
                notice(f"the network's code relies on {limits}, and so does the exported model")
            return model
    except FixedBatchError as error:
        reason = str(error)
    model = _model(traced.prepared(), *wished)
    notice(f"{reason}, so the exported model takes only batches of {size}")
    return model


def _with_free_batch(
    example: Traced, size: int, retrace: Retrace, with_symbol: Retrace | None
) -> Iterator[Traced]:
    """Best first. A guard may come of a short cut in the frontend, which two traces see past."""
    symbolic = None
    with suppress(FixedBatchError, dims.NeedsNumberError):
        symbolic = with_symbol and _symbolic(example, size, with_symbol)
    if symbolic and not _limits(symbolic.graph):
        yield symbolic
    try:
        yield _from_two_traces(example, size, retrace)
    except FixedBatchError:
        if not symbolic:
            raise
        yield symbolic


def _symbolic(example: Traced, size: int, with_symbol: Retrace) -> Traced | None:
    """None if the code needs the number, or if the graph would not serve the example."""
    traced = _probe(with_symbol, size if size > 1 else batch.probe_sizes(size)[0])
    if BATCH not in traced.graph.sizes:
        return None
    prepared = traced.prepared()
    sizes = ShapePattern(x.shape for x in traced.inputs).match([x.shape for x in example.inputs])
    if sizes is None or broken(_limits(prepared.graph), sizes):
        return None
    if broken(traced.graph.guards, sizes):
        batch.require_same_steps(example.graph, traced.graph)
    _require_same_results(example, prepared, sizes)
    return prepared


def _from_two_traces(example: Traced, size: int, retrace: Retrace) -> Traced:
    sizes = batch.probe_sizes(size)
    first, second = (_probe(retrace, other) for other in sizes)
    batch.require_same_steps(example.graph, first.graph)
    merged = batch.merged(first.prepared(), second.prepared(), sizes)
    _require_same_results(example, merged, {BATCH: size})
    return merged


def _require_same_results(example: Traced, freed: Traced, sizes: dims.Sizes) -> None:
    shapes = substituted([x.shape for x in freed.graph.results], sizes)
    if shapes != [x.shape for x in example.graph.results]:
        raise FixedBatchError("the results have another form at other batch sizes")


def _probe(retrace: Retrace, size: int) -> Traced:
    try:
        return retrace(size)
    except Exception as error:  # The script's own code runs, and may refuse in any way.
        raise FixedBatchError(f"the network fails on a batch of {size} ({error})") from None


def _limits(graph: Graph) -> list[SizeGuard]:
    """Its guards, but for those that only rule out an extent of 1, as every broadcast asks."""
    return [guard for guard in graph.guards if not re.fullmatch(r"[^-]+ != 1", str(guard))]


def _named(stem: str, count: int, wished: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """The wished names, unless one is empty or repeats."""
    if len(set(wished) - {"", *taken}) == count:
        return list(wished)
    while any(name.startswith(stem) for name in taken):
        stem = f"_{stem}"
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def _model(traced: Traced, input_names: Sequence[str], output_names: Sequence[str]) -> ModelProto:
    with Assumptions(traced.graph.sizes):
        return _translated(traced, input_names, output_names)


def _translated(
    traced: Traced, input_names: Sequence[str], output_names: Sequence[str]
) -> ModelProto:
    t, graph = Translator(), traced.graph
    names = dict(zip(traced.inputs, _named("input", len(traced.inputs), input_names), strict=True))
    inputs = [describe(name, x.dtype, x.shape) for x, name in names.items()]
    t.bind_symbols({name: x.shape for x, name in names.items()})
    results = t.run(graph, [OnnxValue(names.get(x, ""), traced.bound.get(x)) for x in graph.params])
    if results and (limits := _limits(graph)):
        results[0] = OnnxValue(t.guarded(t.name(results[0]), limits))
    outputs = []
    for x, result, name in zip(
        graph.results,
        results,
        _named("output", len(results), output_names, names.values()),
        strict=True,
    ):
        t.add("Identity", [t.name(result)], [name])
        outputs.append(describe(name, x.dtype, x.shape))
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
