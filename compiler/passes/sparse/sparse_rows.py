"""Makes the work on a sparse gradient follow the rows that it touches.

A sparse `scatter_add` becomes `put_rows(zeros, rows, indices)`: a *background* with some rows
replaced. An op on such a value is done twice, on the rows and on the background, and gives another.
Most backgrounds fold away. That of a lazy optimizer's result folds to the old table, so that only
`put_rows` is left; that of a dense rule is a sweep with no gradient in it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, Node, Op, Value, inline
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.canonicalize import algebra
from gradloom.compiler.passes.general.cse import cse
from gradloom.compiler.passes.general.fold_constants import fold_constants
from gradloom.compiler.passes.general.table_versions import table_versions
from gradloom.compiler.passes.rewrite import Declined, Outcome, RuleSet
from gradloom.compiler.passes.sparse.row_wise import has_rows, is_row_wise, on_rows, rows_of

_LEAST_CAPACITY = 1024
"""Rows. Small batches may differ between the ranks by any factor."""

_collecting, _merging, _spreading = RuleSet(), RuleSet(), RuleSet()


def sparse_rows(graph: Graph, context: PassContext) -> None:
    _mark_served_gradients(graph)
    if not any(_is_sparse(node.op) for node in graph.nodes):
        return
    _open_branches(graph, context)
    # Rules know equal indices by their being one value, so each stage ends with CSE.
    for rules in (_collecting, _merging, _spreading):
        RuleSet(rules, algebra, fold_constants)(graph, context)
        cse(graph, context)


def _is_sparse(op: Op | None) -> bool:
    return isinstance(op, ops.ScatterAdd) and op.sparse and op.axis == 0


def _mark_served_gradients(graph: Graph) -> None:
    """No rank has room for a served table's dense gradient, whatever looked it up."""
    for node in graph.nodes:
        if isinstance(node.op, ops.ScatterAdd) and node.op.table >= 0:
            node.op = replace(node.op, sparse=True)


def _open_branches(graph: Graph, context: PassContext) -> None:
    """An update under an `if`, as after a test for overflow, becomes an update and a select."""
    versions = table_versions(graph)
    tables = {versions[node.output] for node in graph.nodes if _is_sparse(node.op)}
    updating = {x for x in graph.walk() if any(versions[y] in tables for y in x.outputs)}
    rules = RuleSet()

    @rules.on(ops.If)
    def run_both(op: ops.If, node: Node) -> Outcome:
        if node not in updating:
            return None
        inner = [x for region in node.regions for x in region.nodes]
        if any(x.regions or (x.effectful and not isinstance(x.op, ops.Check)) for x in inner):
            return Declined("a branch has a loop or an effect, so the tables in it are dense")
        condition, *arguments = node.inputs
        then = inline(_checking_only_if(node.regions[0]), [*arguments, condition])
        otherwise = inline(_checking_only_if(node.regions[1]), [*arguments, ~condition])
        return [ops.select(condition, *pair) for pair in zip(then, otherwise, strict=True)]

    rules(graph, context)


def _checking_only_if(branch: Graph) -> Graph:
    """The branch with one more parameter, without which its checks hold."""
    guarded = branch.clone()
    taken, nodes, guarded.nodes = guarded.add_param(ops.FLAG), guarded.nodes, []
    for node in nodes:
        if isinstance(node.op, ops.Check):
            with Builder(guarded).like(node):
                node.inputs = [node.inputs[0] | ~taken]
        guarded.nodes.append(node)
    return guarded


@_collecting.on(ops.ScatterAdd)
def flatten_indices(op: ops.ScatterAdd, node: Node) -> Outcome:
    rows, indices = node.inputs
    is_flat = indices.rank == 1 and indices.dtype is DType.I64
    if not _is_sparse(op) or is_flat or not rows.type.size:
        return None
    count = indices.type.size
    flat = ops.cast(ops.reshape(indices, (count,)), DType.I64)
    return op(ops.reshape(rows, (count, *node.output.shape[1:])), flat)


@_collecting.on(ops.Add)
def join_lookups(op: ops.Add, node: Node) -> Outcome:
    """The gradients of two lookups in one table are one longer list of rows."""
    first, second = (value.node for value in node.inputs)
    if not (first and second and _is_sparse(first.op) and first.op == second.op):
        return None
    if first.output.type != second.output.type:
        return None
    return first.op(
        *(ops.Concat(0)(*pair) for pair in zip(first.inputs, second.inputs, strict=True))
    )


@_merging.on(ops.ScatterAdd)
def merge_repeats(op: ops.ScatterAdd, node: Node) -> Outcome:
    rows, indices = node.inputs
    if not _is_sparse(op) or not rows.type.size or not op.length:
        return None
    return ops.PutRows()(ops.full(node.output.type, 0), *ops.merge_rows(rows, indices, op.length))


def _parts(value: Value) -> Sequence[Value] | None:
    """The background, rows and indices of a value that has them."""
    return value.node.inputs if value.node and isinstance(value.op, ops.PutRows) else None


def _uniform(value: Value) -> Any:
    """The element of a constant whose elements are all the same, or None."""
    if value.node and isinstance(value.op, ops.Broadcast):
        value = value.node.inputs[0]
    op = value.op
    return op.value.item() if isinstance(op, ops.Constant) and op.value.size == 1 else None


@_spreading.on(ops.Elementwise, ops.Reshape, ops.Broadcast, ops.Reduce)
def work_on_rows(op: Op, node: Node) -> Outcome:
    result = node.output
    sparse = {x: parts for x in node.inputs if (parts := _parts(x))}
    if not sparse or not is_row_wise(node) or not all(has_rows(x, node) for x in sparse):
        return None
    indices, *others = dict.fromkeys(parts[2] for parts in sparse.values())
    if others:
        return Declined("its operands touch different rows, so they are made dense")
    known: dict[Value, Value] = {}
    rows = [rows_of(x, indices, known) if has_rows(x, node) else x for x in node.inputs]
    backgrounds = [sparse[x][0] if x in sparse else x for x in node.inputs]
    background = ops.broadcast(_background(node, backgrounds), result.shape)
    return ops.PutRows()(background, on_rows(node, rows, indices.shape[0]), indices)


def _background(node: Node, operands: Sequence[Value]) -> Value:
    """A row that a gradient does not have stays absent, even if it is scaled by infinity."""
    op, absent = node.op, [x not in node.inputs and _uniform(x) == 0 for x in operands]
    if (isinstance(op, ops.Mul) and any(absent)) or (isinstance(op, ops.Div) and absent[0]):
        return ops.constant(0, node.output.dtype)
    if isinstance(op, ops.Select) and operands[1] is operands[2]:
        return operands[1]
    if isinstance(op, ops.Reduce) and (fill := _uniform(operands[0])) is not None:
        row = np.full((1, *operands[0].shape[1:]), fill, node.output.dtype.numpy)
        return ops.constant(np.asarray(op.reference(row)).flat[0], node.output.dtype)
    return op(*operands)


@_spreading.on(ops.ReduceSum, ops.ReduceMax, ops.ReduceMin)
def reduce_over_rows(op: ops.Reduce, node: Node) -> Outcome:
    """For a norm, or a test for overflow."""
    parts = _parts(node.inputs[0])
    if not parts or 0 not in op.axes:
        return None
    (background, rows, indices), is_sum = parts, isinstance(op, ops.ReduceSum)
    fill, length = _uniform(background), background.shape[0]
    if fill is None or (is_sum and fill != 0):
        return Declined("every row counts, so its operand is made dense")
    inside = (indices >= 0) & (indices < length)
    identity = ops.constant(op.identity(rows.dtype), rows.dtype)
    reduced = op(ops.select(ops.along(inside, 0, rows.rank), rows, identity))
    if is_sum:
        return reduced
    extreme = ops.maximum if isinstance(op, ops.ReduceMax) else ops.minimum
    has_gaps = ops.reduce_sum(ops.cast(inside, DType.I64)) < length
    return ops.select(has_gaps, extreme(reduced, ops.constant(fill, rows.dtype)), reduced)


@_spreading.on(ops.ReduceGradients)
def exchange_rows(op: ops.ReduceGradients, node: Node) -> Outcome:
    """Ranks send the rows that they have. Gradients with the same indices share a message."""
    lists: dict[tuple[Value, int], dict[int, Value]] = {}
    for number, value in enumerate(node.inputs):
        if (parts := _parts(value)) and _uniform(parts[0]) == 0:
            lists.setdefault((parts[2], value.shape[0]), {})[number] = parts[1]
    if not lists:
        return None
    totals: dict[int, Value] = {}
    for (indices, length), members in lists.items():
        capacity = min(max(op.ranks * indices.shape[0], _LEAST_CAPACITY), length)
        push = ops.PushRows(**op.group, length=length, capacity=capacity)
        own = [indices, *members.values()]
        touched, *sums = push.emit(*own) if op.ranks > 1 else own
        for number, rows in zip(members, sums, strict=True):
            zeros = ops.full(node.inputs[number].type, 0)
            totals[number] = ops.PutRows()(zeros, rows * op.scale, touched)
    dense = [number for number in range(len(node.inputs)) if number not in totals]
    if dense:
        reduced = _only(op, dense).emit(*(node.inputs[number] for number in dense))
        totals.update(zip(dense, reduced, strict=True))
    return [totals[number] for number in range(len(node.inputs))]


def _only(op: ops.ReduceGradients, kept: Sequence[int]) -> ops.ReduceGradients:
    """The mark for some of its gradients, whose buckets end where they did."""
    ends = {sum(number <= split for number in kept) - 1 for split in op.splits}
    fusions = tuple(op.fusions[number] for number in kept) if op.fusions else ()
    return replace(op, splits=tuple(sorted(ends - {-1})), fusions=fusions)
