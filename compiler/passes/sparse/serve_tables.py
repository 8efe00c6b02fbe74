"""Keeps each rank's work on a striped table within its own stripe.

A graph reads such a table as `whole_table(stripe)`, and writes back a `slice` of the new one. Here
the slices move towards the reads until the two cancel. Lookups become `pull_rows`, and a gradient's
rows are pushed only to their owners. Whatever else needs the whole table still gets it.
"""

from dataclasses import dataclass, replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node, Op, Placement, TensorType, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.cse import cse
from gradloom.compiler.passes.rewrite import Outcome, RuleSet
from gradloom.compiler.passes.sparse.row_wise import has_rows, is_row_wise, on_rows


@dataclass(frozen=True)
class _Owned(Op):
    """Indices within this rank's stripe, and -1 for other ranks' rows. It ends with the pass."""

    rank: int
    ranks: int
    name = "owned"

    def infer(self, indices: TensorType) -> TensorType:
        return indices

    def expand(self, indices: Value) -> Value:
        place = ops.FloorDiv()(indices, self.ranks)
        return ops.select(ops.equal(place * self.ranks + self.rank, indices), place, -1)


def serve_tables(graph: Graph, context: PassContext) -> None:
    tables = [node.op for node in graph.nodes if isinstance(node.op, ops.WholeTable)]
    if not tables:
        return
    owned = _Owned(tables[0].rank, tables[0].ranks)
    cse(graph, context)
    _narrowing(owned, {table.length for table in tables})(graph, context)
    cse(graph, context)
    private = _only_own_rows_matter(graph)
    _push_to_owners(graph, owned, private)
    _lowering(owned, private)(graph, context)
    for node in graph.nodes:
        if isinstance(node.op, ops.WholeTable):
            context.remark(node, "more than its rows is needed, so each step fetches all of it")


def _narrowing(owned: _Owned, lengths: set[int]) -> RuleSet:
    rules, stripes = RuleSet(), dict[Value, Value]()

    def stripe(value: Value) -> Value:
        if value not in stripes:
            # Stripes stay in host memory, from where other ranks' requests are answered.
            place = value.node.location if value.node else None
            with Builder(current_builder().graph, place, Placement.HOST):
                stripes[value] = narrowed(value)
        return stripes[value]

    def narrowed(value: Value) -> Value:
        node, window = value.node, ops.stripe_window(value.shape, owned.rank, owned.ranks)
        if own := ops.stripe_of(value):
            return own
        if node and isinstance(node.op, ops.PutRows):
            table, rows, indices = node.inputs
            return node.op(stripe(table), rows, owned(indices))
        if node and is_row_wise(node):
            operands = [stripe(x) if has_rows(x, node) else x for x in node.inputs]
            return on_rows(node, operands, window.shape[0])
        return window(value)

    @rules.on(ops.Slice)
    def compute_own_stripe(op: ops.Slice, node: Node) -> Outcome:
        (x,) = node.inputs
        if x.rank == 0 or x.shape[0] not in lengths:
            return None
        if op != ops.stripe_window(x.shape, owned.rank, owned.ranks) or not x.node:
            return None
        moves = isinstance(x.op, ops.WholeTable | ops.PutRows) or is_row_wise(x.node)
        return stripe(x) if moves else None

    return rules


def _only_own_rows_matter(graph: Graph) -> dict[Value, Value]:
    """The lists of rows that end up in this rank's stripes alone, each with its indices."""
    users, exits = graph.users(), set(graph.exits)
    private: dict[Value, Value] = {}

    def indices_through(user: Node, value: Value) -> Value | None:
        if isinstance(user.op, _Owned):
            return value
        if isinstance(user.op, ops.PutRows):
            table, _, places = user.inputs
            is_owned = places.node and isinstance(places.op, _Owned) and value is not table
            return places.node.inputs[0] if places.node and is_owned else None
        if isinstance(user.op, ops.Gather) and not user.op.axis and value is not user.inputs[0]:
            return private.get(user.output)
        return private.get(user.output) if is_row_wise(user) and has_rows(value, user) else None

    for node in reversed(graph.nodes):
        for value in node.outputs:
            found = {indices_through(user, value) for user in users[value]}
            if value not in exits and len(found) == 1 and (indices := found.pop()):
                private[value] = indices
    return private


def _lowering(owned: _Owned, private: dict[Value, Value]) -> RuleSet:
    rules = RuleSet()
    local = {x.node for x, indices in private.items() if x.node and x.node.inputs[-1:] == [indices]}

    @rules.on(_Owned)
    def spell_out(op: _Owned, node: Node) -> Outcome:
        return op.expand(node.inputs[0])

    @rules.on(ops.Gather)
    def look_up(op: ops.Gather, node: Node) -> Outcome:
        table, indices = node.inputs
        if table.node and isinstance(table.op, ops.Cast) and ops.stripe_of(table.node.inputs[0]):
            return table.op(op(table.node.inputs[0], indices))
        if op.axis or not (stripe := ops.stripe_of(table)):
            return None
        if node in local:
            return ops.Gather()(stripe, owned(indices))
        assert isinstance(table.op, ops.WholeTable)
        return ops.PullRows(**table.op.stripes)(stripe, indices)

    return rules


def _push_to_owners(graph: Graph, owned: _Owned, private: dict[Value, Value]) -> None:
    """Unless every rank needs all the rows, as it does for a norm."""
    used = {value for node in graph.nodes for value in node.inputs} | set(graph.exits)
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, ops.PushRows) or op.members or op.ranks != owned.ranks:
            continue
        if all(private.get(value) is node.outputs[0] for value in node.outputs if value in used):
            node.op = replace(op, owner=owned.rank)
