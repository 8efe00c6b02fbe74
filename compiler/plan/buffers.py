"""Gives each value of a scheduled graph a buffer, writing in place wherever that is safe."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, TensorType, Value
from gradloom.compiler.ir.sizing import assuming, depends_on_sizes
from gradloom.compiler.ir.types import ALIGNMENT, same_memory
from gradloom.compiler.ops.in_place import works_in_place
from gradloom.compiler.ops.kernel_parts import is_merged
from gradloom.compiler.ops.scan import is_scanned_reshape
from gradloom.compiler.plan.arena import aligned, assign_offsets
from gradloom.compiler.plan.steps import Branch, Buffer, Loop, Move, Plan, Repeat, Run, Step


def plan_memory(graph: Graph, alignment: int = ALIGNMENT) -> Plan:
    """A symbolic graph's offsets are for its own `sizes`, until `make_room` is asked for more."""
    with assuming(graph):
        return _plan(graph, alignment)


def _plan(graph: Graph, alignment: int) -> Plan:
    buffers = {param: _buffer_for(param) for param in graph.params}
    plan = Plan([buffers[x] for x in graph.inputs], [buffers[x] for x in graph.state_params])
    plan.invariant = {buffers[x] for x in graph.state_params if x not in graph.updates}
    targets = [(new, buffers[param]) for param, new in graph.updates.items()]
    # A result that is state as the run found it must be saved before that state is overwritten.
    saved = {x: _buffer_for(x) for x in graph.results if x in graph.updates}
    planner = _Planner(
        plan, graph, list(buffers.values()), [*targets, *saved.items()], prepares=True
    )
    plan.steps = planner.steps
    plan.results = [saved.get(value) or planner.buffers[value] for value in graph.results]
    plan.alignment = alignment
    assign_offsets(plan)
    return plan


def _buffer_for(value: Value) -> Buffer:
    return Buffer(value.type, value.layout)


def _bucket(node: Node) -> list[Buffer]:
    """Buffers for a reduction's operands, end to end, so that they are one message as they lie."""
    starts = list(accumulate((aligned(x.type.nbytes) for x in node.inputs), initial=0))
    dtype = node.inputs[0].dtype
    whole = Buffer(TensorType(dtype, (starts[-1] // dtype.itemsize,)), (0,))
    pairs = zip(node.inputs, starts, strict=False)
    return [Buffer(x.type, x.layout, within=(whole, start)) for x, start in pairs]


def _fits(value: Value, buffer: Buffer) -> bool:
    return value.type == buffer.type and same_memory(value.shape, value.layout, buffer.layout)


class _Planner:
    """Plans one graph or region, whose `targets` say where some of its exits must end up."""

    def __init__(
        self,
        plan: Plan,
        graph: Graph,
        arguments: Sequence[Buffer],
        targets: Sequence[tuple[Value, Buffer]],
        *,
        prepares: bool = False,
    ) -> None:
        self._prepares = prepares
        self.steps: list[Step] = []
        self.buffers = dict(zip(graph.params, arguments, strict=True))
        self._plan = plan
        self._preferred = dict(targets)
        """The buffer in which a value is best made, since that saves a move."""
        self._exits, self._users = set(graph.exits), graph.users()
        self._last_reader = {value: node for node in graph.nodes for value in node.inputs}
        self._position = {node: number for number, node in enumerate(graph.nodes)}
        self._holders: dict[Buffer, list[Value]] = {}
        for param, buffer in self.buffers.items():
            self._holders.setdefault(buffer, []).append(param)
        self._temporaries: set[Buffer] = set()
        self._buckets = {n: _bucket(n) for n in graph.nodes if isinstance(n.op, ops.Bucket)}
        self._prefer_buckets(graph)
        self._prefer_tables(graph)
        for node in graph.nodes:
            self._add(node)
        self._move([(self.buffers[value], buffer) for value, buffer in targets])

    def _prefer_buckets(self, graph: Graph) -> None:
        """A gradient is made in its place in the bucket, if nothing needs it once that is sent."""
        for node, parts in self._buckets.items():
            for value, part in zip(node.inputs, parts, strict=True):
                if value not in self._exits and self._last_reader[value] is node:
                    self._preferred[value] = part

    def _prefer_tables(self, graph: Graph) -> None:
        """A table is made where it will lie once its rows are replaced."""
        for node in reversed(graph.nodes):
            table = node.overwritten
            if table and node.output in self._preferred and self._last_reader[table] is node:
                self._preferred.setdefault(table, self._preferred[node.output])

    def _add(self, node: Node) -> None:
        if isinstance(node.op, ops.Constant):
            self.buffers[node.output] = _buffer_for(node.output)
            self._plan.constants[self.buffers[node.output]] = node.op.value
            self._plan.invariant.add(self.buffers[node.output])
            return
        inputs = [self.buffers[value] for value in node.inputs]
        if is_scanned_reshape(node, self._users, self._exits):
            self.buffers[node.output] = inputs[0]
            self._holders.setdefault(inputs[0], []).append(node.output)
            return
        if self._is_invariant(node, inputs):
            outputs = [self.buffers.setdefault(x, _buffer_for(x)) for x in node.outputs]
            self._plan.invariant.update(outputs)
            self._plan.preparation.append(Run(node, inputs, outputs))
            return
        if isinstance(node.op, ops.Bucket | ops.AllReduceWait):
            parts = self._buckets.get(node, inputs)
            self._move(list(zip(inputs, parts, strict=True)))
            self.buffers.update(zip(node.outputs, parts, strict=True))
            self.steps.append(Run(node, parts, parts))
            return
        outputs = [self._place(node, value) for value in node.outputs]
        if isinstance(node.op, ops.While):
            self._move(list(zip(inputs, outputs, strict=False)))
            arguments = [*outputs, *inputs[len(outputs) :]]
            test = _Planner(self._plan, node.regions[0], arguments, [])
            flag = test.buffers[node.regions[0].results[0]]
            self.steps.append(
                Loop(test.steps, flag, self._region(node.regions[1], arguments, outputs))
            )
        elif isinstance(node.op, ops.Scan):
            self._add_scan(node.op, node.regions[0], inputs, outputs)
        elif isinstance(node.op, ops.Barrier):
            self._move([(inputs[0], outputs[0])])
        elif isinstance(node.op, ops.If):
            then, otherwise = (self._region(region, inputs[1:], outputs) for region in node.regions)
            self.steps.append(Branch(inputs[0], then, otherwise))
        else:
            if table := node.overwritten:
                self._move([(self.buffers[table], outputs[0])])
            self.steps.append(Run(node, inputs, outputs))

    def _add_scan(
        self, op: ops.Scan, body: Graph, inputs: Sequence[Buffer], outputs: Sequence[Buffer]
    ) -> None:
        starts, invariant, sequences = op.split(inputs)
        carried, stacks = outputs[: op.carried], outputs[op.carried :]
        self._move(list(zip(starts, carried, strict=True)))
        read = list(map(_buffer_for, op.split(body.params).sequences))
        made = list(map(_buffer_for, body.results[op.carried :]))
        arguments = dict(zip(body.params, [*carried, *invariant, *read], strict=True))
        targets = list(zip(body.results, [*carried, *made], strict=True))
        # A parameter is stacked at once, so that its next value can be made in its place.
        early = {buffer: x for x, buffer in targets[op.carried :] if x in arguments}
        late = [(x, buffer) for x, buffer in targets if buffer not in early]
        rest = replace(body, results=[x for x, _ in late])
        steps: list[Step] = [Move(arguments[x], buffer) for buffer, x in early.items()]
        steps += _Planner(self._plan, rest, [*arguments.values()], late[::-1]).steps
        rows = dict(zip(read, sequences, strict=True)), dict(zip(made, stacks, strict=True))
        self.steps.append(Repeat(op.length, op.reverse, *rows, steps))

    def _is_invariant(self, node: Node, inputs: Sequence[Buffer]) -> bool:
        """Such as a batch norm's scale for inference. Nothing that grows is kept for ever."""
        kept = sum(value.type.nbytes for value in node.outputs)
        return (
            self._prepares
            and node.kind is Kind.KERNEL
            and not node.overwritten
            and self._plan.invariant.issuperset(inputs)
            and not any(value in self._exits or value in self._preferred for value in node.outputs)
            and not depends_on_sizes(node)
            and kept <= 8 * sum(buffer.type.nbytes for buffer in inputs)
        )

    def _region(
        self, region: Graph, arguments: Sequence[Buffer], outputs: Sequence[Buffer]
    ) -> list[Step]:
        targets = list(zip(region.results, outputs, strict=True))
        return _Planner(self._plan, region, arguments, targets).steps

    def _place(self, node: Node, value: Value) -> Buffer:
        """The value's target if that is free by now, or a dying operand's buffer, or a new one."""
        if value in self._preferred:
            candidates = [self._preferred[value]]
        elif node.kind is Kind.KERNEL and is_merged(node.regions[0]):
            candidates = []  # Its many operands are small, and not worth the search.
        else:
            candidates = [
                self.buffers[x] for x in node.inputs if self.buffers[x] in self._temporaries
            ]
        buffer = next((b for b in candidates if self._may_overwrite(node, value, b)), None)
        if buffer is None:
            buffer = _buffer_for(value)
            self._temporaries.add(buffer)
        self.buffers[value], self._holders[buffer] = buffer, [value]
        return buffer

    def _may_overwrite(self, node: Node, value: Value, buffer: Buffer) -> bool:
        if not _fits(value, buffer):
            return False
        for holder in self._holders.get(buffer, []):
            if holder in self._exits or holder.node is node:
                return False
            reader = self._last_reader.get(holder)
            if reader and self._position[reader] > self._position[node]:
                return False
            if reader is node and not works_in_place(node, holder, value):
                return False
        return True

    def _move(self, moves: Sequence[tuple[Buffer, Buffer]]) -> None:
        """Copy as if all at once: a source that is also a target is saved first."""
        moves = [(source, target) for source, target in moves if source is not target]
        targets = {target for _, target in moves}
        saved = {
            source: Buffer(source.type, source.layout) for source, _ in moves if source in targets
        }
        self.steps += [Move(source, copy) for source, copy in saved.items()]
        self.steps += [Move(saved.get(source, source), target) for source, target in moves]
