"""Values, nodes and graphs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any

from gradloom.compiler.ir.traits import Binding, Kind
from gradloom.compiler.ir.types import DType, Layout, Shape, TensorType, row_major

if TYPE_CHECKING:
    from gradloom.compiler.ir.assumptions import SizeGuard
    from gradloom.compiler.ir.op import Op

OPS: dict[str, type[Op]] = {}


@dataclass(frozen=True, slots=True)
class Location:
    """The script line that made a node, and the path of the cell that was running."""

    file: str
    line: int
    scope: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" (in {self.scope})" if self.scope else "")


class Placement(Enum):
    """Where a node is to run, when its graph runs on a GPU."""

    DEVICE = "device"
    HOST = "host"


def located(location: Location | None, message: str) -> str:
    return f"{location}: {message}" if location else message


def _operator(name: str, *, swap: bool = False) -> Any:
    def apply(value: Value, other: Any) -> Value:
        return OPS[name]()(other, value) if swap else OPS[name]()(value, other)

    return apply


class Value:
    """An SSA value: a graph's parameter or one result of a node.

    Arithmetic on values emits nodes into the graph being built. `==` stays identity.
    """

    __slots__ = ("layout", "name", "node", "type")

    def __init__(
        self,
        type: TensorType,
        name: str | None = None,
        node: Node | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.type = type
        self.name = name
        self.node = node
        self.layout = row_major(type.rank) if layout is None else layout

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    def made_by(self, *kinds: Kind) -> bool:
        return self.node is not None and self.node.kind in kinds

    def clone(self) -> Value:
        """A new value like this one, with no producer yet."""
        return Value(self.type, self.name, None, self.layout)

    def __repr__(self) -> str:
        return f"%{self.name or (self.op.name if self.op else 'param')}: {self.type}"

    def __neg__(self) -> Value:
        return OPS["neg"]()(self)

    def __invert__(self) -> Value:
        return OPS["not"]()(self)

    if TYPE_CHECKING:

        def _binary(self, other: Value | float) -> Value: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __and__ = __or__ = __xor__ = __rshift__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary
    else:
        __add__, __radd__ = _operator("add"), _operator("add", swap=True)
        __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
        __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
        __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
        __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
        __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
        __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
        __rshift__ = _operator("shift_right")


class Node:
    """One application of an op. Its regions see nothing but their own parameters."""

    __slots__ = ("inputs", "location", "op", "outputs", "placement", "regions")

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        regions: Sequence[Graph] = (),
        location: Location | None = None,
        placement: Placement = Placement.DEVICE,
    ) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.regions = list(regions)
        self.location = location
        self.placement = placement
        for output in outputs:
            output.node = self

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def effectful(self) -> bool:
        return self.op.effectful or any(
            node.effectful for region in self.regions for node in region.nodes
        )

    @property
    def is_pure(self) -> bool:
        """Whether its results depend on its operands alone, and are all that it does."""
        if self.op.effectful or self.op.needs_runtime:
            return False
        return all(node.is_pure for region in self.regions for node in region.nodes)

    @property
    def on_host(self) -> bool:
        return self.placement is Placement.HOST

    @property
    def kind(self) -> Kind:
        return self.op.op_kind

    @property
    def bindings(self) -> Sequence[Binding]:
        return self.op.bindings(self)

    @property
    def overwritten(self) -> Value | None:
        """The operand that the result replaces in memory."""
        return self.op.overwritten(self)

    def clone(self, mapping: dict[Value, Value]) -> Node:
        """A copy that reads `mapping`'s values. Its results are added to `mapping`."""
        inputs = [mapping[value] for value in self.inputs]
        outputs = [value.clone() for value in self.outputs]
        mapping.update(zip(self.outputs, outputs, strict=True))
        regions = [region.clone() for region in self.regions]
        return Node(self.op, inputs, outputs, regions, self.location, self.placement)

    def __repr__(self) -> str:
        return f"{self.op.name}({', '.join(str(value.type) for value in self.inputs)})"


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run.

    Parameters listed in `state` outlive a run. `updates` ties some of them to the value that
    they hold afterwards. Only an outermost graph has state, or lists symbols and guards.
    """

    name: str = "main"
    params: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    state: set[Value] = field(default_factory=set)
    updates: dict[Value, Value] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """Its symbols, each with a value that meets the guards and that choices are tuned for."""
    guards: tuple[SizeGuard, ...] = ()
    """It is right only for sizes that meet these."""

    @property
    def inputs(self) -> list[Value]:
        return [param for param in self.params if param not in self.state]

    @property
    def state_params(self) -> list[Value]:
        return [param for param in self.params if param in self.state]

    @property
    def exits(self) -> list[Value]:
        """Every value that leaves the graph."""
        return [*self.results, *self.updates.values()]

    def add_param(self, type: TensorType, name: str | None = None, *, state: bool = False) -> Value:
        param = Value(type, name)
        self.params.append(param)
        if state:
            self.state.add(param)
        return param

    def walk(self) -> Iterator[Node]:
        """Every node, those of regions included."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()

    def control_regions(self) -> Iterator[Graph]:
        """The regions of its own branches and loops."""
        for node in self.nodes:
            if node.kind is Kind.CONTROL:
                yield from node.regions

    def users(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, each listed once."""
        users: dict[Value, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                users[value].append(node)
        return users

    def redirect_exits(self, mapping: Mapping[Value, Value]) -> None:
        self.results = [mapping.get(value, value) for value in self.results]
        self.updates = {param: mapping.get(new, new) for param, new in self.updates.items()}

    def clone(self) -> Graph:
        mapping = {param: param.clone() for param in self.params}
        return Graph(
            self.name,
            list(mapping.values()),
            [node.clone(mapping) for node in self.nodes],
            [mapping[value] for value in self.results],
            {mapping[param] for param in self.state},
            {mapping[param]: mapping[new] for param, new in self.updates.items()},
            dict(self.sizes),
            self.guards,
        )
