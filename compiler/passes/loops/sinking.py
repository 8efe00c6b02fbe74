"""Does after a scan what no later turn reads: products that are only stacked, or summed."""

from collections.abc import Callable, Iterator, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Kind, Node, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.passes.dce import needed_nodes
from gradloom.compiler.passes.loops.rebuilding import rebuilt
from gradloom.compiler.passes.loops.stacked_ops import Stack, batched, summed
from gradloom.compiler.passes.rewrite import Outcome

_MOST_STACKED = 2
"""How many times a sum's bytes may be stacked in each turn, to spare reading and writing it."""


def sink_products(op: ops.Scan, node: Node) -> Outcome:
    """Such as a decoder's output layer, which becomes one product over all turns."""
    body = node.regions[0]
    stacked, users = body.results[op.carried :], body.users()
    carrying = set(needed_nodes(Graph(nodes=body.nodes, results=body.results[: op.carried])))
    movable: set[Node] = set()
    for inner in reversed(body.nodes):
        is_last = all(user in movable for x in inner.outputs for user in users[x])
        if is_last and inner not in carrying and inner.is_pure and _has_rule(batched, inner, node):
            movable.add(inner)
    moved: dict[Node, None] = {}
    for inner in (inner for inner in body.nodes if inner in movable):
        if inner.kind is Kind.PRODUCT or any(x.node in moved for x in inner.inputs):
            moved[inner] = None
    if not moved:
        return None
    read = [x for x in (*stacked, *(x for y in moved for x in y.inputs)) if x.node not in moved]
    after = _After(node, body.results[: op.carried], read)
    for inner in moved:
        after.compute(inner)
    return [*after.finals, *(after.stack(x).repeated(op.length) for x in stacked)]


def sink_sums(op: ops.Scan, node: Node) -> Outcome:
    """A weight's gradient gains a product in each turn. That becomes one product over them all."""
    body = node.regions[0]
    sums = [_Sum(node, number) for number in range(op.carried)]
    sunk = [term for total in sums for term in total.sunk]
    if not sunk:
        return None
    with Builder(body).like(node):
        carried = [total.rest() for total in sums]
    stacked = body.results[op.carried :]
    after = _After(node, carried, [*stacked, *(x for term in sunk for x in term[0].inputs)])
    for number, total in enumerate(sums):
        for term in total.sunk:
            after.finals[number] += after.total(term)
    return [*after.finals, *(after.stack(x).repeated(op.length) for x in stacked)]


def _has_rule(
    rule: Callable[[Node, Sequence[Stack], int], Value | None], inner: Node, scan: Node
) -> bool:
    """Tries it on stand-ins."""
    op, body = scan.op, scan.regions[0]
    assert isinstance(op, ops.Scan)
    invariant = op.split(body.params).invariant
    stacked = [_viewed(x) not in invariant and not _is_source(x) for x in inner.inputs]
    types = [
        op.stack_type(x.type) if s else x.type for x, s in zip(inner.inputs, stacked, strict=True)
    ]
    with Builder(Graph()):
        operands = list(map(Stack, map(Value, types), stacked))
        return any(stacked) and rule(inner, operands, op.length) is not None


def _viewed(value: Value) -> Value:
    while value.node and value.node.kind is Kind.VIEW:
        value = value.node.inputs[0]
    return value


def _is_source(value: Value) -> bool:
    return _viewed(value).made_by(Kind.SOURCE)


class _Sum:
    """A carried value, as a sum. Its terms are the node that makes each, then views of that."""

    def __init__(self, scan: Node, number: int) -> None:
        body = self._body = scan.regions[0]
        self._scan, self._users = scan, body.users()
        param, self._result = body.params[number], body.results[number]
        is_unread = not self._users[self._result] and body.results.count(self._result) == 1
        terms = list(self._terms(self._result)) if is_unread and self._is_private(param) else []
        if terms.count(param) != 1 or not param.dtype.is_float:
            terms = []
        chains = {x: self._chain(x) for x in terms if x.type == param.type and x is not param}
        self.sunk = [chains[x] for x in terms if chains.get(x)]
        self._kept = [x for x in terms if not chains.get(x)]

    def rest(self) -> Value:
        return sum(self._kept[1:], self._kept[0]) if self.sunk else self._result

    def _is_private(self, value: Value) -> bool:
        return len(self._users[value]) == 1 and value not in self._body.results

    def _terms(self, value: Value) -> Iterator[Value]:
        is_inner = value is self._result or self._is_private(value)
        is_sum = isinstance(value.op, ops.Add) and value.type == self._result.type
        if value.node and is_sum and is_inner:
            for operand in value.node.inputs:
                yield from self._terms(operand)
        else:
            yield value

    def _chain(self, value: Value) -> list[Node]:
        """Empty if the term is best left in the loop."""
        if not value.node or not self._is_private(value):
            return []
        if isinstance(value.op, ops.Reshape | ops.Transpose | ops.Pad):
            before = self._chain(value.node.inputs[0])
            return before and [*before, value.node]
        pays = self._new_bytes(value.node) <= _MOST_STACKED * hint(value.type.nbytes)
        return [value.node] if pays and _has_rule(summed, value.node, self._scan) else []

    def _new_bytes(self, node: Node) -> int:
        op = self._scan.op
        assert isinstance(op, ops.Scan)
        at_hand = {*self._body.params[op.carried :], *self._body.results[op.carried :]}
        return sum(hint(x.type.nbytes) for x in map(_viewed, node.inputs) if x not in at_hand)


class _After:
    """Emits a scan, and then gives the values of its body for all turns."""

    def __init__(self, node: Node, carried: Sequence[Value], read: Sequence[Value]) -> None:
        op, body = node.op, node.regions[0]
        assert isinstance(op, ops.Scan)
        _, fixed, rows = op.split(list(zip(body.params, node.inputs, strict=True)))
        self._length = op.length
        self._stacks = {x: Stack(outer, False) for x, outer in fixed}
        self._stacks.update({x: Stack(outer, True) for x, outer in rows})
        roots = dict.fromkeys(_viewed(x) for x in read if not _is_source(x))
        stacked = [x for x in roots if x not in self._stacks]
        results = rebuilt(node, carried, stacked)
        self.finals, stacks = results[: op.carried], results[op.carried :]
        self._stacks.update({x: Stack(y, True) for x, y in zip(stacked, stacks, strict=True)})

    def stack(self, value: Value) -> Stack:
        if value not in self._stacks:
            assert value.node
            self.compute(value.node)
        return self._stacks[value]

    def compute(self, node: Node) -> None:
        operands = list(map(self.stack, node.inputs))
        current_builder().like(node)
        if is_stacked := any(x.is_stacked for x in operands):
            result = batched(node, operands, self._length)
        else:
            result = node.op(*(x.value for x in operands))
        assert result
        self._stacks[node.output] = Stack(result, is_stacked)

    def total(self, term: Sequence[Node]) -> Value:
        operands = list(map(self.stack, term[0].inputs))
        current_builder().like(term[0])
        result = summed(term[0], operands, self._length)
        assert result
        for view in term[1:]:
            result = view.op(result)
        return result
