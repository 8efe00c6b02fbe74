"""What a Function tells of its graph: its leaves, its arguments and its node's attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.shape_inference import catch_up
from gradloom.frontends.cntk._running.runner import note_edit
from gradloom.frontends.cntk.default_options import get_global_option
from gradloom.frontends.cntk.ops.functions import node_attributes
from gradloom.frontends.cntk.ops.functions.python_arguments import being_defined
from gradloom.frontends.cntk.variables import Constant, Operators, Variable
from gradloom.frontends.common.script.location import bad_type, bad_usage


def as_variable(x: Any, dtype: Any = None) -> Variable:
    if isinstance(x, GraphView):
        return x.output
    if not isinstance(x, Variable):
        return Constant(x, dtype=dtype)
    catch_up([x])
    return x


def as_variables(items: Any) -> list[Variable]:
    """Functions stand for all their outputs, and lists and tuples for their members."""
    if isinstance(items, list | tuple | set) and all(
        isinstance(x, Operators | list | tuple) for x in items
    ):
        return [variable for item in items for variable in as_variables(item)]
    return list(items.outputs) if isinstance(items, GraphView) else [as_variable(items)]


class GraphView(Operators):
    _node: FunctionNode
    _primitive = False
    """Whether `inputs` are the node's own operands, and not the leaves of its whole graph."""
    _order: Sequence[Variable] = ()
    """The arguments of a Python signature, which come first and in this order."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GraphView) and other._node is self._node

    def __hash__(self) -> int:
        return id(self._node)

    def __repr__(self) -> str:
        title = self.op_name if self._primitive else f"Composite({self._node.op_name})"
        arguments, outputs = (", ".join(map(repr, x)) for x in (self.arguments, self.outputs))
        return f"{title}: {arguments} -> {outputs}"

    as_string = __repr__

    def __str__(self) -> str:
        """Like the signature of a Python function, with the types of `layers.typing`."""
        pairs = zip(self.inputs, self._node.written_operands, strict=False)
        title = self._node.op_name if all(x is y for x, y in pairs) else "Composite"
        arguments = ", ".join(f"{x.name}: " * bool(x.name) + str(x._type) for x in self.signature)
        results = ", ".join(str(x._type) for x in self.outputs)
        results = f"Tuple[{results}]" if len(self.outputs) > 1 else results
        return f"{self.name}: " * bool(self.name) + f"{title}({arguments}) -> {results}"

    uid = property(lambda self: self._node.uid)
    is_primitive = property(lambda self: self._primitive)
    is_composite = property(lambda self: not self._primitive)
    is_block = property(lambda self: self._node.body is not None)
    parameters = property(lambda self: tuple(x for x in self._leaves() if x.is_parameter))
    constants = property(lambda self: tuple(x for x in self._leaves() if x.is_constant))
    placeholders = property(lambda self: tuple(x for x in self.arguments if x.is_placeholder))

    @property
    def name(self) -> str:
        return self._node.name

    @name.setter
    def name(self, name: str) -> None:
        self._node.name = name

    def set_name(self, name: str) -> None:
        self._node.name = name

    @property
    def op_name(self) -> str:
        return self._node.op_name if self._primitive else "CompositeFunctionOpName"

    @property
    def attributes(self) -> dict[str, Any]:
        return node_attributes.shown(self._node)

    def set_attribute(self, name: str, value: Any) -> None:
        node_attributes.assign(self._node, name, value)
        note_edit([self._node])

    @property
    def custom_attributes(self) -> dict[str, Any]:
        """The script's own notes on the node, which clones and model files keep."""
        return self._node.notes

    @custom_attributes.setter
    def custom_attributes(self, values: Mapping[str, Any] | None) -> None:
        if not isinstance(values, Mapping | None):
            raise bad_type(f"custom attributes are a dict, not {type(values).__name__}")
        self._node.notes = dict(values or {})

    @property
    def outputs(self) -> tuple[Variable, ...]:
        catch_up(self._node.outputs)
        return tuple(self._node.outputs)

    @property
    def output(self) -> Variable:
        if len(self._node.outputs) != 1:
            raise bad_usage(f"this function has {len(self._node.outputs)} outputs; use .outputs")
        return self.outputs[0]

    def _leaves(self, *, as_written: bool = False) -> list[Variable]:
        return nodes.leaves(self.outputs, as_written=as_written)

    @property
    def inputs(self) -> tuple[Variable, ...]:
        return tuple(
            self._node.written_operands if self._primitive else self._leaves(as_written=True)
        )

    @property
    def arguments(self) -> tuple[Variable, ...]:
        leaves = self._leaves(as_written=get_global_option("python_operand_order", True))
        found = [x for x in leaves if x.is_input or x.is_placeholder]
        return tuple(dict.fromkeys([*self._order, *found]))

    @property
    def signature(self) -> tuple[Variable, ...]:
        """Without what it has captured from a function that is still being defined."""
        return tuple(x for x in self.arguments if x not in being_defined)

    def _signatures(self) -> Iterator[Sequence[Variable]]:
        """What a call may bind, the likeliest first.

        A Python function may have captured inputs, and another's placeholders.
        """
        yield self._order
        yield [x for x in self._order if x.is_placeholder]
        for variables in (self.signature, self.arguments):
            yield [x for x in variables if x.is_placeholder]
            yield variables

    @property
    def _signature(self) -> Sequence[Variable]:
        return next(filter(None, self._signatures()), ())

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Variable, Any]:
        count = len(args) + len(kwargs)
        fitting = (x for x in self._signatures() if len(x) == count > 0)
        wanted = next(fitting, None) or self._signature
        bound = dict(zip(wanted, args, strict=False))
        bound.update((x, kwargs[x.name]) for x in wanted[len(args) :] if x.name in kwargs)
        if len(wanted) != count:
            raise bad_type(f"{self._node.op_name} takes {len(wanted)} arguments, not {count}")
        if len(bound) != count:
            left = [x.name for x in wanted[len(args) :]]
            raise bad_type(f"{self._node.op_name} takes the keywords {left}, not {list(kwargs)}")
        return bound

    def argument_map(self, *args: Any, **kwargs: Any) -> dict[Variable, Any]:
        return self._bound(args, kwargs)
