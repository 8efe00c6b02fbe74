"""Sparse values in a trace, which make a product with a table a lookup of its rows.

Each is traced densely too, for the ops that know nothing of sparseness. If none of them reads it,
that form is dead code. If one does, as a loss reads its labels, a one-hot value is a comparison
that fuses into the reader.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules.registry import unbatched
from gradloom.frontends.cntk._running.dataflow import origin, read_by
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.runtime.data.sparse import ABSENT

Rule = Callable[..., list[Value]]

_RESHAPES = ("Reshape", "Squeeze", "Flatten")
_MOVES = ("NoOp", "SequenceEnd", "GatherPacked", "ToSequence", "ToSequenceLike")
_DENSE_FROM = 32
"""With more than one entry in so many, a matrix product is faster than lookups."""


@dataclass(frozen=True)
class _Lists:
    """A traced `SparseArray`."""

    indices: Value
    values: Value
    is_declared: bool
    """Whether the script's graph says that it is sparse. Only then is a gradient sparse in CNTK."""

    def dense(self, width: int) -> Value:
        *leading, entries = self.indices.shape
        if entries == 1:
            hot = ops.equal(self.indices, ops.positions(width, len(leading), len(leading) + 1))
            return ops.select(hot, self.values, 0)
        count = math.prod(leading)
        indices = ops.cast(ops.reshape(self.indices, (count, entries)), DType.I64)
        places = ops.positions(count, 0, 2, DType.I64) * width + indices
        places = ops.select(ops.equal(indices, ABSENT), ABSENT, places)
        flat = ops.ScatterAdd(count * width)(ops.reshape(self.values, places.shape), places)
        return ops.reshape(flat, (*leading, width))

    def times(self, table: Value, *, is_stored: bool) -> Value:
        rows = ops.Gather(sparse=is_stored)(table, self.indices)
        spread = (*self.values.shape, *[1] * (table.rank - 1))
        weighted = rows * ops.cast(ops.reshape(self.values, spread), rows.dtype)
        if self.indices.shape[-1] == 1:
            return ops.reshape(weighted, (*self.indices.shape[:-1], *table.shape[1:]))
        return ops.reduce_sum(weighted, [self.indices.rank - 1])


@dataclass
class SparseValues:
    _lists: dict[Value, _Lists] = field(default_factory=dict)
    """By the dense form."""
    _lookups: dict[FunctionNode, Value] = field(default_factory=dict)
    """The indices of each product that gives its table a sparse gradient."""

    def fed(self, variable: Variable, indices: Value, values: Value) -> Value:
        return self._dense(_Lists(indices, values, variable.is_sparse), variable.shape[-1])

    def _dense(self, lists: _Lists, width: int) -> Value:
        self._lists[dense := lists.dense(width)] = lists
        return dense

    def note_one_hot(self, dense: Value, indices: Value, is_declared: bool) -> None:
        indices = ops.reshape(ops.cast(indices, DType.I32), (*dense.shape[:-1], 1))
        ones = ops.full(TensorType(dense.dtype, indices.shape), 1)
        self._lists[dense] = _Lists(indices, ones, is_declared)

    def apply(self, node: FunctionNode, rule: Rule, operands: Sequence[Value]) -> list[Value]:
        """What the node's rule gives, by less work where an operand is sparse."""
        results = rule(*operands)
        result = results[0]
        if node.op in ("Times", "TransposeTimes") and (lists := self._lists.get(operands[1])):
            return [self._times(node, lists, operands[0], operands[1], result)]
        if node.op == "OneHotOp" and node.attributes["axis"] in (-1, operands[0].rank - 1):
            self.note_one_hot(result, operands[0], node.attributes["sparse"])
        elif operands and (lists := self._lists.get(operands[0])):
            moved = _moved(node, rule, lists, operands, result)
            results[0] = self._dense(moved, result.shape[-1]) if moved else result
        return results

    def _times(
        self, node: FunctionNode, lists: _Lists, weights: Value, x: Value, product: Value
    ) -> Value:
        if node.inputs[0].dynamic_axes:
            return product
        table, is_stored = unbatched(weights), origin(node.inputs[0]).is_parameter
        if node.op == "TransposeTimes":
            matrix = ops.reshape(table, (product.shape[-1], x.shape[-1]))
            table, is_stored = ops.transpose(matrix, (1, 0)), False
        if table.shape[:1] != x.shape[-1:] or product.shape != (*x.shape[:-1], *table.shape[1:]):
            return product
        if is_stored and lists.is_declared:
            self._lookups[node] = lists.indices
        entries = lists.indices.shape[-1]
        if entries != 1 and entries * _DENSE_FROM > x.shape[-1]:
            return product
        return lists.times(table, is_stored=is_stored)

    def row_uses(self, nodes: Iterable[FunctionNode]) -> dict[Variable, Value]:
        """How often each row was looked up, for the parameters that the nodes only look up in."""
        trace, found = tracing_frame().trace, dict[Variable, list[Value]]()
        lookups = {node: x for node, x in self._lookups.items() if trace.can_return(x)}
        others = (node for node in nodes if node not in lookups and not node.body)
        read = {x for node in others for x in read_by(node)} if lookups else set()
        # Last first, as gradients are added up, so that sparse-rows finds one list of rows.
        for node, indices in reversed(lookups.items()):
            if (table := origin(node.inputs[0])) not in read:
                scatter = ops.ScatterAdd(table.shape[0], sparse=True)
                ones = ops.full(TensorType(DType.F32, indices.shape), 1)
                found.setdefault(table, []).append(scatter(ones, indices))
        return {table: functools.reduce(operator.add, uses) for table, uses in found.items()}


def _moved(
    node: FunctionNode, rule: Rule, lists: _Lists, operands: Sequence[Value], result: Value
) -> _Lists | None:
    """The result of an op that only moves whole vectors about, or None for any other."""
    x, *others = operands
    if node.op in _RESHAPES and result.rank > 1 and result.shape[-1] == x.shape[-1]:
        shape = (*result.shape[:-1], lists.indices.shape[-1])
        indices, values = ops.reshape(lists.indices, shape), ops.reshape(lists.values, shape)
    elif _moves_vectors(node, x.rank - 1):
        # Shifted, so that the zeros that an op pads with are absent entries.
        indices = rule(lists.indices - ABSENT, *others)[0] + ABSENT
        values = rule(lists.values, *others)[0]
    else:
        return None
    return replace(lists, indices=indices, values=values)


def _moves_vectors(node: FunctionNode, rank: int) -> bool:
    if node.op == "Slice":
        axes = [cut[0] for cut in node.attributes["cuts"]]
        return all(isinstance(axis, int) and axis % rank != rank - 1 for axis in axes)
    if node.op == "UnpackSequence":
        return bool(node.attributes["fill"] == 0)
    return node.op in _MOVES and len(node.outputs[0].shape) > 0
