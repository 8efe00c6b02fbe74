"""The vmap pass: gives each op of a mapped region an axis for the batch, as its first.

A value that does not depend on the batch gets none, and is computed once. An op without a rule
runs in a scan over the batch.
"""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Op, OpTable, Value, build_region
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.ops.gather_scatter import Scatter
from gradloom.compiler.ops.normalization import Normalization
from gradloom.compiler.ops.scan import slice_type
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.autodiff import expand_requests
from gradloom.compiler.passes.loops.stacked_ops import Stack, batched, merged
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

Operands = Sequence[Stack]
Stacks = Value | Sequence[Value] | None
"""What a rule gives: the stack of each result, or None if only a loop will do."""


def has_vmaps(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.Vmap) for node in graph.walk())


def vectorize(graph: Graph, context: PassContext) -> None:
    """Expand each `vmap`, innermost first, with the gradient requests that it holds."""
    rules = RuleSet()

    @rules.on(ops.Vmap)
    def expand(op: ops.Vmap, node: Node) -> Outcome:
        body = node.regions[0]
        expand_requests(body, context)
        operands = [Stack(x, number < op.mapped) for number, x in enumerate(node.inputs)]
        results = _Batcher(op.length, context).run(body, operands)
        count = len(results) - op.shared
        return [*(x.repeated(op.length) for x in results[:count]), *map(_first, results[count:])]

    rules(graph, context)


def _first(shared: Stack) -> Value:
    """A rule stacks all of an op's results, even one that is the same throughout."""
    if not shared.is_stacked:
        return shared.value
    return ops.Gather()(shared.value, ops.constant(0, DType.I32))


class _Batcher:
    def __init__(self, length: int, context: PassContext) -> None:
        self.length, self._context = length, context

    def run(self, graph: Graph, arguments: Operands) -> list[Stack]:
        """Emit the graph's nodes, for the whole batch."""
        values, builder = dict(zip(graph.params, arguments, strict=True)), current_builder()
        for node in graph.nodes:
            builder.like(node)
            made = self._apply(node, [values[x] for x in node.inputs])
            values.update(zip(node.outputs, made, strict=True))
        return [values[x] for x in graph.results]

    def stacks(self, graph: Graph, arguments: Operands) -> list[Value]:
        return self.repeated(self.run(graph, arguments))

    def repeated(self, operands: Operands) -> list[Value]:
        return [x.repeated(self.length) for x in operands]

    def region(self, graph: Graph, like: Operands) -> Graph:
        """The graph for such arguments, with every result stacked."""
        return build_region(
            graph.name, _values(like), lambda params: self.stacks(graph, _alike(params, like))
        )

    def _apply(self, node: Node, operands: Operands) -> list[Stack]:
        if not (any(x.is_stacked for x in operands) or _writes_a_tape(node)):
            return [Stack(x, False) for x in _again(node, _values(operands))]
        made = batching_rules(node.op, node, operands, self)
        if made is None:
            self._context.remark(node, "has no rule for these batched operands, so it is looped")
            made = self._looped(node, operands)
        return [Stack(x, True) for x in ([made] if isinstance(made, Value) else made)]

    def _looped(self, node: Node, operands: Operands) -> list[Value]:
        def step(_: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
            return [], _again(node, [slices.pop(0) if x.is_stacked else x.value for x in operands])

        batches = [x.value for x in operands if x.is_stacked]
        return ops.scan(step, [], batches, length=self.length)[1]


def _values(operands: Operands) -> list[Value]:
    return [x.value for x in operands]


def _alike(values: Sequence[Value], like: Operands) -> list[Stack]:
    return [Stack(value, x.is_stacked) for value, x in zip(values, like, strict=True)]


def _again(node: Node, operands: Sequence[Value]) -> list[Value]:
    return node.op.emit(*operands, regions=[region.clone() for region in node.regions])


def _writes_a_tape(node: Node) -> bool:
    """Reading a tape frees it, so each member of the batch needs its own."""
    return any(isinstance(x.op, ops.TapePush) for region in node.regions for x in region.walk())


def _as_for_a_scan(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return batched(node, operands, batch.length)


batching_rules: OpTable[Stacks] = OpTable(_as_for_a_scan)


def _unmerged(results: Sequence[Value], node: Node, batch: _Batcher) -> list[Value]:
    pairs = zip(results, node.outputs, strict=True)
    return [ops.reshape(x, (batch.length, *old.shape)) for x, old in pairs]


def _moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return ops.transpose(x, order)


def _folded(stack: Value, axis: int) -> Value:
    """The batch becomes the slow part of one of the slices' axes."""
    length, *shape = stack.shape
    shape[axis] *= length
    return ops.reshape(_moved(stack, 0, axis), shape)


def _unfolded(x: Value, axis: int, like: Value, batch: _Batcher) -> Value:
    shape = (*like.shape[:axis], batch.length, *like.shape[axis:])
    return _moved(ops.reshape(x, shape), axis, 0)


@batching_rules.on(ops.LogSoftmax, ops.SoftmaxCrossEntropy)
def _along_an_axis(op: ops.LogSoftmax, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return replace(op, axis=op.axis + 1)(*batch.repeated(operands))


@batching_rules.on(ops.Pool)
def _as_more_images(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return _unmerged(op.emit(*map(merged, batch.repeated(operands))), node, batch)


@batching_rules.on(Normalization)
def _as_more_channels(op: Normalization, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    x, *vectors = batch.repeated(operands)
    y, *moments = op.emit(_folded(x, op.axis), *map(merged, vectors))
    stacks = [ops.reshape(moment, vectors[0].shape) for moment in moments]
    return [_unfolded(y, op.axis, node.outputs[0], batch), *stacks]


@batching_rules.on(ops.Matmul)
def _product(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return batched(node, operands, batch.length) or op(*batch.repeated(operands))


@batching_rules.on(ops.Conv, ops.ConvGradInput, ops.ConvGradFilter)
def _as_more_groups(op: ops.Convolution, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    """Where each member of the batch has filters of its own. Groups cannot be a symbol."""
    if shared := batched(node, operands, batch.length):
        return shared
    if type(batch.length) is not int or not batch.length:
        return None
    grouped = replace(op, groups=op.groups * batch.length)
    images, second = batch.repeated(operands)
    if isinstance(op, ops.ConvGradFilter):
        return _unmerged([grouped(_folded(images, 1), _folded(second, 1))], node, batch)
    return _unfolded(grouped(_folded(images, 1), merged(second)), 1, node.output, batch)


def _rows_of_folded(indices: Value, extent: int) -> Value:
    """Each member's indices into an axis that has the batch folded in. Outside stays outside."""
    wide = ops.cast(indices, DType.I64)
    starts = ops.positions(indices.shape[0], 0, indices.rank, DType.I64) * extent
    return ops.select((wide >= 0) & (wide < extent), wide + starts, -1)


@batching_rules.on(ops.Gather)
def _gather(op: ops.Gather, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    table, indices = operands
    if not table.is_stacked:
        return _moved(op(table.value, indices.value), op.axis, 0)
    if not indices.is_stacked:
        return ops.Gather(op.axis + 1)(table.value, indices.value)
    rows = _rows_of_folded(indices.value, node.inputs[0].shape[op.axis])
    return _moved(ops.Gather(op.axis)(_folded(table.value, op.axis), rows), op.axis, 0)


@batching_rules.on(Scatter)
def _scatter(op: Scatter, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    slices, indices = operands[0].repeated(batch.length), operands[1]
    if isinstance(op, ops.ScatterAdd):
        op = ops.ScatterAdd(op.length, op.axis)  # A stack of gradients is not sparse.
    if not indices.is_stacked:
        return replace(op, axis=op.axis + 1)(slices, indices.value)
    scatter = replace(op, length=batch.length * op.length)
    sums = scatter(_moved(slices, 0, op.axis), _rows_of_folded(indices.value, op.length))
    return _unfolded(sums, op.axis, node.output, batch)


@batching_rules.on(ops.Barrier, ops.Copy)
def _unchanged(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return op(operands[0].value)


@batching_rules.on(ops.Check)
def _check(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return op.emit(ops.reduce_all(operands[0].value))


@batching_rules.on(ops.Recompute)
def _recompute(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    return op.emit(*_values(operands), regions=[batch.region(node.regions[0], operands)])


@batching_rules.on(ops.CustomGradient)
def _custom_gradient(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    forward = batch.region(node.regions[0], operands)
    like = [*operands, *(Stack(x, True) for x in forward.results * 2)]

    def backward(params: list[Value]) -> list[Value]:
        grads = batch.stacks(node.regions[1], _alike(params, like))
        return [x if y.is_stacked else _total(x) for x, y in zip(grads, operands, strict=True)]

    regions = [forward, build_region(node.regions[1].name, _values(like), backward)]
    return op.emit(*_values(operands), regions=regions)


def _total(grads: Value) -> Value:
    """The gradient of an operand that the whole batch shares."""
    return (
        ops.ReduceSum((0,))(grads)
        if grads.dtype.is_inexact
        else ops.full(slice_type(grads.type), 0)
    )


@batching_rules.on(ops.If)
def _branch(op: Op, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    """Running both sides and selecting could meet a failed check, or a NaN gradient."""
    if operands[0].is_stacked:
        return None
    regions = [batch.region(region, operands[1:]) for region in node.regions]
    return op.emit(*_values(operands), regions=regions)


@batching_rules.on(ops.Scan)
def _scan(op: ops.Scan, node: Node, operands: Operands, batch: _Batcher) -> Stacks:
    """The loop stays outside, and each turn works on the batch."""
    starts, invariant, sequences = op.split(operands)

    def step(carried: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        arguments = [*(Stack(x, True) for x in carried), *invariant, *_alike(slices, sequences)]
        made = batch.stacks(node.regions[0], arguments)
        return made[: op.carried], made[op.carried :]

    by_turn = [_moved(x.value, 0, 1) if x.is_stacked else x.value for x in sequences]
    last, stacks = ops.scan(
        step, batch.repeated(starts), by_turn, length=op.length, reverse=op.reverse
    )
    return [*last, *(_moved(x, 1, 0) for x in stacks)]
