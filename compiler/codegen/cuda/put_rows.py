"""The kernels for put_rows and first_positions."""

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, unflatten
from gradloom.compiler.codegen.loops.instructions import Result
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node
from gradloom.compiler.ir.dims import maximum


def put_rows(draft: Draft, node: Node) -> None:
    """The memory plan has put the table in the result's buffer."""
    rows, result = node.inputs[1], node.output
    for k, number in draft.each("put_rows", rows.type.size):
        at = unflatten(number, rows.shape)
        row = _index_at(k, draft, node, at[0], result.shape[0])
        for _ in k.when((row,)):
            element = Elements(k, draft.body).read(rows, at)
            Memory.at(k, Result(0), result.dtype).store(offset_of(result, (row, *at[1:])), element)


def first_positions(draft: Draft, node: Node, op: ops.FirstPositions) -> None:
    """Positions compete for a slot for each row. Slots of other rows are never touched."""
    (count,), slots = node.output.shape, draft.workspace(DType.I32, maximum(op.length, 1))
    for stage in ("claim", "compete", "read"):
        for k, number in draft.each(stage, count):
            row = _index_at(k, draft, node, number, op.length)
            position, winners = (
                k.convert(k.value(number), DType.I32),
                Memory.at(k, slots, DType.I32),
            )
            if stage == "read":
                first = k.select(k.holds((row,)), winners.load(k.max(row, 0)), -1)
                Memory.at(k, Result(0), DType.I32).store(number, first)
                continue
            for _ in k.when((row,)):
                if stage == "claim":
                    winners.store(row, position)
                else:
                    k.atomic_min(winners, row, position)


def _index_at(k: GridBuilder, draft: Draft, node: Node, number: Index, length: int) -> Index:
    """One of the node's indices, or -1 if that is out of range."""
    chosen = k.convert(Elements(k, draft.body).read(node.inputs[-1], (number,)), DType.I64)
    return k.index(k.select((chosen >= 0) & (chosen < length), chosen, -1))
