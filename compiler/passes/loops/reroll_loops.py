"""Turns a script's own `for t in range(T)`, which tracing wrote out, back into a loop.

The later passes then see one turn instead of T, and optimize-scans makes one product of the
turns' input projections, and one of each weight's gradients.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Kind, Node, Value
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import remove_dead_nodes
from gradloom.compiler.passes.loops.appends import appended_to, join_appends
from gradloom.compiler.passes.loops.repeats import Repeats, Stretch
from gradloom.compiler.passes.loops.rolling import IrregularError, Rolled
from gradloom.compiler.passes.loops.stack_views import joined_rows
from gradloom.compiler.passes.loops.writes import join_writes

_FREE = (Kind.VIEW, Kind.SOURCE)
_LOOPED = (ops.Check, ops.LibraryCall, ops.Scan, ops.If, ops.CustomGradient, ops.Recompute)
"""What a rolled loop may hold besides the ops of kernels."""
_LEAST_RECURRENT_TURNS = 8
_LEAST_TURNS = 32
"""Without a recurrent matrix product, little is gained but compile time, and fusion is lost."""
_MOST_STACKED_BYTES = 1 << 28
"""A script may loop in order to save memory. A gradient keeps every turn's values anyway."""


def reroll_loops(graph: Graph, context: PassContext) -> None:
    trains = any(isinstance(node.op, ops.Grad) for node in graph.walk())
    _reroll(graph, context, trains)


def has_repeats(graph: Graph) -> bool:
    regions = (region for node in graph.nodes for region in node.regions)
    return _repeats_itself(graph) or bool(appended_to(graph)) or any(map(has_repeats, regions))


def _repeats_itself(graph: Graph) -> bool:
    nodes = _steps(graph)
    places = Counter((node.location, node.op.name) for node in nodes)
    if max(places.values(), default=0) < _LEAST_RECURRENT_TURNS:
        return False
    repeats = Repeats(nodes, _LEAST_RECURRENT_TURNS)
    return any(any(repeats.starting_at(place)) for place in range(len(nodes)))


def _steps(graph: Graph) -> list[Node]:
    """A constant stands where it is first used, so constants take no part in a repeat."""
    return [node for node in graph.nodes if not isinstance(node.op, ops.Constant)]


def _reroll(graph: Graph, context: PassContext, trains: bool) -> None:
    for node in graph.nodes:
        for region in node.regions if node.kind is not Kind.KERNEL else ():
            _reroll(region, context, trains)
    join_writes(graph)
    join_appends(graph)
    if _repeats_itself(graph):
        # A turn must not gain a gradient for what nothing reads, which may be infinite.
        remove_dead_nodes(graph)
        while _Roller(graph, context, trains).has_rolled:  # An outer loop shows only now.
            remove_dead_nodes(graph)


class _Roller:
    def __init__(self, graph: Graph, context: PassContext, trains: bool) -> None:
        self._context, self._trains = context, trains
        self._nodes = nodes = _steps(graph)
        self._last_use = {x: place for place, node in enumerate(nodes) for x in node.inputs}
        self._last_use.update(dict.fromkeys(graph.exits, len(nodes)))
        self._renamed: dict[Value, Value] = {}
        self._repeats = Repeats(nodes, _LEAST_RECURRENT_TURNS)
        self.has_rolled = False
        rest = Graph(nodes=[node for node in graph.nodes if isinstance(node.op, ops.Constant)])
        with Builder(rest) as self._builder:
            place = 0
            while place < len(nodes):
                place = self._advance(place)
        if self.has_rolled:
            graph.nodes = rest.nodes
            graph.redirect_exits(self._renamed)

    def _advance(self, place: int) -> int:
        """Takes over a loop, or else one node, and gives the place after that."""
        for stretch in self._repeats.starting_at(place):
            if all(x.kind in _FREE for x in self._nodes[place : place + stretch.period]):
                continue
            try:
                start, rolled = self._rolled(stretch)
            except IrregularError as reason:
                self._context.remark(self._nodes[place], f"a loop stays written out: {reason}")
                continue
            stop = start + rolled.length * stretch.period
            made = (x for node in self._nodes[start:stop] for x in node.outputs)
            self._keep(self._nodes[place:start])
            self._renamed |= rolled.emit({x for x in made if self._last_use.get(x, 0) >= stop})
            _reroll(rolled.body, self._context, self._trains)
            self.has_rolled = True
            return stop
        self._keep([self._nodes[place]])
        return place + 1

    def _keep(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._rename(node)
            self._builder.like(node).graph.nodes.append(node)
            is_concat = self.has_rolled and isinstance(node.op, ops.Concat)
            if is_concat and (joined := joined_rows(node)):
                self._renamed[node.output] = joined

    def _rolled(self, stretch: Stretch) -> tuple[int, Rolled]:
        """The loop, and the place where it starts."""
        nodes, (start, stop, period) = self._nodes, stretch
        _require_plain(nodes[start : start + period])
        for node in nodes[start:stop]:
            self._rename(node)
        if (stop - start) % period:
            start += _narrowest_cut(nodes[start : start + 2 * period], period)
        turns = [nodes[n : n + period] for n in range(start, stop - period + 1, period)]
        try:
            rolled = Rolled(turns)
        except IrregularError:  # The first turn may read other values, such as a start symbol.
            start, rolled = start + period, Rolled(turns[1:])
        _require_gain(rolled, self._trains)
        return start, rolled

    def _rename(self, node: Node) -> None:
        node.inputs = [self._renamed.get(value, value) for value in node.inputs]


def _narrowest_cut(two_turns: Sequence[Node], period: int) -> int:
    """Where turns had best begin, if the first or the last is partial: where fewest values pass."""
    last_use = {x: place for place, node in enumerate(two_turns) for x in node.inputs}
    changes = [0] * (2 * period + 1)
    for place, node in enumerate(two_turns[:period]):
        for value in node.outputs:
            changes[place + 1] += 1
            changes[last_use.get(value, place) + 1] -= 1
    passing = list(accumulate(changes))
    return min(range(period), key=lambda place: passing[place] + passing[place + period])


def _require_plain(turn: Sequence[Node]) -> None:
    """The passes that place, quantize, shard or narrow a layer look for it outside loops."""
    for node in Graph(nodes=list(turn)).walk():
        op = node.op
        is_plain = node.kind.runs_in_a_kernel or isinstance(op, _LOOPED)
        is_narrowed = isinstance(op, ops.Gather) and (op.sparse or op.table >= 0)
        if not is_plain or is_narrowed or node.on_host or isinstance(op, ops.FakeQuant):
            raise IrregularError(f"it has a {op.name}")


def _require_gain(rolled: Rolled, trains: bool) -> None:
    body, recurring, sliced = rolled.body, set(rolled.carried), set(rolled.sequences)
    for node in body.nodes:
        if node.kind is Kind.VIEW and node.inputs[0] in sliced:
            sliced.add(node.output)
        if not recurring.isdisjoint(node.inputs):
            recurring.update(node.outputs)
            if node.kind is Kind.PRODUCT and not sliced.isdisjoint(node.inputs):
                raise IrregularError("each turn multiplies by weights of its own")
    products = [node for node in body.walk() if node.kind is Kind.PRODUCT]
    is_recurrent = any(
        node.kind in (Kind.PRODUCT, Kind.CONTROL) and not recurring.isdisjoint(node.inputs)
        for node in body.nodes
    )
    is_dense = bool(products) and all(isinstance(node.op, ops.Matmul) for node in products)
    if rolled.length < _LEAST_TURNS and not (is_recurrent and is_dense):
        raise IrregularError("it is short")
    if not products and (rolled.gathers_rows or not rolled.sequences):
        raise IrregularError("its turns can be fused")
    largest = max((hint(x.type.nbytes) for node in body.nodes for x in node.outputs), default=0)
    if not trains and rolled.length * largest > _MOST_STACKED_BYTES:
        raise IrregularError("all its turns' values would take much memory")
