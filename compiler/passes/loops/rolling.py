"""Makes one scan of turns that have the same nodes, if values flow alike through them all."""

from collections.abc import Container, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Kind, Node, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.loops.stack_views import as_stack, row, windows

Column = tuple[Value, ...]
"""What one operand, or one result, is in each turn."""


class IrregularError(Exception):
    """The turns are no loop. It says why."""


class Rolled:
    """It changes nothing until `emit`."""

    def __init__(self, turns: Sequence[Sequence[Node]]) -> None:
        self.length = len(turns)
        self.body, self._before = Graph("body"), Graph()
        self._first = turns[0][0]
        self._made = {x for turn in turns for node in turn for x in node.outputs}
        alike = list(zip(*turns, strict=True))
        columns = (x for nodes in alike for x in zip(*(y.outputs for y in nodes), strict=True))
        self._columns: dict[Value, Column] = {column[0]: column for column in columns}
        self._inner: dict[Column, Value] = {}
        self._given: dict[Column, Value] = {}
        """The body's values, by the columns of results and of other operands."""
        self._invariant: dict[Value, Value] = {}
        self.sequences: dict[Value, Value] = {}
        """Both give outer values for the body's."""
        self.carried: dict[Value, tuple[Value, Column]] = {}
        """For a parameter, its start and what replaces it."""
        self.gathers_rows = False
        """Whether some sequence is a copy of separate tensors."""
        for nodes in alike:
            with Builder(self._before).like(nodes[0]):
                made = self._node(nodes)
            self._inner.update(
                zip(map(self._columns.__getitem__, nodes[0].outputs), made, strict=True)
            )

    def emit(self, needed: Container[Value]) -> dict[Value, Value]:
        """Gives a value for each of the turns' that is needed later."""
        builder = current_builder().like(self._first)
        builder.graph.nodes += self._before.nodes
        wanted = {x: [n for n, y in enumerate(x) if y in needed] for x in self._inner}
        finals = {column: number for number, (_, column) in enumerate(self.carried.values())}
        stacked = []
        for column, turns in wanted.items():
            inner, is_last = self._inner[column], turns == [self.length - 1]
            if not turns or inner in self._invariant or inner in self.sequences:
                continue
            if is_last and column not in finals:
                finals[column] = len(self.carried)
                self.carried[Value(inner.type)] = ops.full(inner.type, 0), column
            elif not is_last:
                stacked.append(column)
        results = self._scan(stacked)
        stacks = dict(zip(stacked, results[len(self.carried) :], strict=True))

        def outer(column: Column, turn: int) -> Value:
            inner = self._inner[column]
            if stack := stacks.get(column) or self.sequences.get(inner):
                return row(stack, turn)
            return self._invariant.get(inner) or results[finals[column]]

        return {x[turn]: outer(x, turn) for x, turns in wanted.items() for turn in turns}

    def _scan(self, stacked: Sequence[Column]) -> list[Value]:
        given = {x: start for x, (start, _) in self.carried.items()}
        given |= {x: outer for x, outer in self._invariant.items() if not x.node}
        given |= self.sequences
        self.body.params = list(given)
        made = [*(column for _, column in self.carried.values()), *stacked]
        self.body.results = [self._inner[column] for column in made]
        op = ops.Scan(self.length, len(self.carried), len(self.sequences))
        return op.emit(*given.values(), regions=[self.body])

    def _node(self, nodes: Sequence[Node]) -> list[Value]:
        first = nodes[0]
        operands = list(map(self._operand, zip(*(node.inputs for node in nodes), strict=True)))
        if any(node.op != first.op for node in nodes):
            source = self._invariant.get(operands[0])
            if not (stack := source and windows(source, nodes)):
                raise IrregularError(f"{first.op.name} does not take the rows of one tensor")
            return [self._slice_of(stack)]
        inner = first.clone(dict(zip(first.inputs, operands, strict=True)))
        inner.inputs = operands
        self.body.nodes.append(inner)
        # It may be sliced later. If not, the copy is dead, and optimize-scans decides.
        if first.is_pure and all(x in self._invariant for x in operands):
            self._before.nodes.append(
                copy := inner.clone({x: self._invariant[x] for x in operands})
            )
            self._invariant.update(zip(inner.outputs, copy.outputs, strict=True))
        return inner.outputs

    def _operand(self, column: Column) -> Value:
        if column not in self._inner and column not in self._given:
            self._given[column] = self._new_operand(column)
        return self._inner.get(column) or self._given[column]

    def _new_operand(self, column: Column) -> Value:
        first, earlier = column[0], self._columns.get(column[1], ())
        inner = Value(first.type, first.name)
        if first not in self._made and earlier[:-1] == column[1:]:
            self.carried[inner] = first, earlier
        elif not self._made.isdisjoint(column):
            raise IrregularError("the turns do not read one another alike")
        elif all(x is first or _is_same_constant(x, first) for x in column):
            self._invariant[inner] = first
        else:
            return self._slice_of(self._stack(column))
        return inner

    def _slice_of(self, stack: Value) -> Value:
        self.sequences[inner := Value(stack.type.with_shape(stack.shape[1:]))] = stack
        return inner

    def _stack(self, values: Sequence[Value]) -> Value:
        arrays = [x.op.value for x in values if isinstance(x.op, ops.Constant)]
        if len(arrays) == len(values):
            return ops.constant(np.stack(arrays))
        if stack := as_stack(values):
            return stack
        could_be_weights = values[0].dtype.is_float and values[0].type.size != 1
        if could_be_weights and any(map(_is_given, values)):
            raise IrregularError("the turns have operands of their own, as layers have weights")
        self.gathers_rows = True
        return ops.Concat(0)(*(ops.reshape(x, (1, *x.shape)) for x in values))


def _is_same_constant(value: Value, other: Value) -> bool:
    return isinstance(value.op, ops.Constant) and value.op == other.op


def _is_given(value: Value) -> bool:
    while value.node and value.node.kind is Kind.VIEW:
        value = value.node.inputs[0]
    return value.node is None
