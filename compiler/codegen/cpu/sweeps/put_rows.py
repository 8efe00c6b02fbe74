"""The kernels for put_rows and first_positions."""

import math

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Result
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node
from gradloom.compiler.ir.dims import hint

_GOLDEN = 0x9E3779B1
"""Multiplying by it spreads indices that differ only in their high bits."""


def put_rows(draft: Draft, node: Node) -> None:
    """The memory plan has put the table in the result's buffer."""
    (_, rows, indices), result = node.inputs, node.output
    (count,), (length, *after) = indices.shape, result.shape
    tasks = draft.tasks_for(count, draft.costs.put_row + hint(math.prod(after)) / 4)
    k = draft.launch("put_rows", tasks)
    target = Memory.at(k, Result(0), result.dtype)
    for number in k.range(*k.share(k.argument(count), k.task, k.argument(tasks))):
        row = k.index(_index_at(k, draft, node, number, length))
        for _ in k.when((row,)):
            for column in k.vectors(math.prod(after)):
                within = unflatten(column, tuple(after))
                element = Elements(k, draft.body).read(rows, (number, *within))
                target.store(offset_of(result, (row, *within)), element)


def first_positions(draft: Draft, node: Node, op: ops.FirstPositions) -> None:
    """One task fills a hash table whose chains hold each index's first position."""
    (count,) = node.output.shape
    buckets = 4 * count
    k = draft.launch("first_positions", 1)
    sizes, heads, links = (
        Memory.at(k, draft.workspace(DType.I32, n), DType.I32) for n in (buckets, buckets, count)
    )
    keys = Memory.at(k, draft.workspace(DType.I64, count), DType.I64)
    target, absent = Memory.at(k, Result(0), DType.I32), k.constant(-1, DType.I32)
    for bucket in k.vectors(k.argument(buckets)):
        sizes.store(bucket, k.constant(0, DType.I32))
    for number in k.range(0, k.argument(count)):
        key = _index_at(k, draft, node, number, op.length)
        target.store(number, absent)
        for _ in k.when((k.index(key),)):
            mixed = (key * _GOLDEN >> 24) & 0x7FFFFFFF
            bucket = k.divmod(k.index(mixed), k.argument(buckets))[1]
            size, head = sizes.load(bucket), heads.load(bucket)
            position = k.convert(k.value(number), DType.I32)
            link, first = k.variable(head), k.variable(position)
            for _ in k.range(0, k.index(size)):
                earlier = link.get()
                same = k.apply("eq", keys.load(k.index(earlier)), key)
                first.set(k.select(same, earlier, first.get()))
                link.set(links.load(k.index(earlier)))
            found = first.get()
            target.store(number, found)
            for _ in k.when((k.index(found) - number,)):
                keys.store(number, key)
                links.store(number, head)
                heads.store(bucket, position)
                sizes.store(bucket, size + 1)


def _index_at(k: LoopBuilder, draft: Draft, node: Node, number: Index, length: int) -> Expr:
    """One of the node's indices, or -1 if that is out of range."""
    chosen = Elements(k, draft.body).read(node.inputs[-1], (number,))
    chosen = k.first_lane(k.convert(chosen, DType.I64))
    return k.select((chosen >= 0) & (chosen < length), chosen, -1)
