"""The class Function: making one from Python, calling, cloning, searching and saving it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk._graph.cloning import Cloner
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode
from gradloom.frontends.cntk._graph.shape_inference import after_replacing, make_node
from gradloom.frontends.cntk._modelfile import reading, writing
from gradloom.frontends.cntk._running.runner import note_edit
from gradloom.frontends.cntk.ops.functions.evaluable import Evaluable
from gradloom.frontends.cntk.ops.functions.graph_view import as_variable, as_variables
from gradloom.frontends.cntk.ops.functions.python_arguments import (
    annotations_for,
    arguments_for,
    defining,
    input_of,
)
from gradloom.frontends.cntk.variables import Constant, Operators, Variable
from gradloom.frontends.common.script.location import at_script, bad_type, bad_usage, bad_value


class CloneMethod(Enum):
    share = "share"
    clone = "clone"
    freeze = "freeze"


class ModelFormat(Enum):
    CNTKv2 = 0
    ONNX = 1


def as_function(x: Any, name: str = "") -> Function:
    if isinstance(x, Function) and not name:
        return Function._of(x._node) if x._primitive else x
    return Function._of(make_node("Combine", as_variables(x), {}, name))


def _results_of(function: Callable[..., Any], arguments: Sequence[Variable]) -> Any:
    with defining(arguments):
        result = function(*arguments)
    if result is None:
        raise bad_type(f"{getattr(function, '__name__', 'a function')} must return a value")
    if not isinstance(result, tuple):
        return result
    outputs: list[Variable] = []
    for x in as_variables(list(result)):  # Each needs a key of its own among eval's results.
        outputs += make_node("NoOp", [x], {}).outputs if x in outputs else [x]
    return outputs


class _NotFound(GradloomError, AttributeError):
    pass


class _Values(tuple[Any, ...]):
    """Those of several outputs. It is a tuple, as in CNTK, and also answers as `eval`'s dict."""

    _by_output: dict[Variable, Any]

    @staticmethod
    def of(outputs: Sequence[Variable], by_output: dict[Variable, Any]) -> _Values:
        values = _Values(by_output[x] for x in outputs)
        values._by_output = by_output
        return values

    def __getitem__(self, key: Any) -> Any:
        return self._by_output[key] if isinstance(key, Variable) else super().__getitem__(key)

    keys = property(lambda self: self._by_output.keys)
    values = property(lambda self: self._by_output.values)
    items = property(lambda self: self._by_output.items)


class Function(Evaluable):
    """A graph, seen from its outputs. Calling it applies it to other inputs, or to data."""

    # `cntk.train` attaches these.
    train: ClassVar[Any]
    test: ClassVar[Any]

    def __init__(
        self,
        function: Callable[..., Any],
        make_block: bool = False,
        op_name: str | None = None,
        name: str | None = None,
    ) -> None:
        """As a decorator, builds the graph of a Python function."""
        self._order = arguments = arguments_for(function)
        if not make_block:
            self._node = as_function(_results_of(function, arguments))._node
            return
        holes = [x._as_placeholder() for x in arguments]
        body = Body(op_name or "Block", as_variables(_results_of(function, holes)), holes)
        self._node = make_node("Block", list(arguments), {}, name or "", body)

    @staticmethod
    def _of(node: FunctionNode, *, primitive: bool = False) -> Function:
        if primitive and isinstance(node.user, Function):
            return node.user
        function = object.__new__(Function)
        function._node, function._primitive = node, primitive
        return function

    @staticmethod
    def with_signature(*types: Any, **named: Any) -> Callable[[Callable[..., Any]], Function]:
        def decorate(function: Callable[..., Any]) -> Function:
            function.__annotations__ = annotations_for(function, types, named)
            return Function(function)

        return decorate

    @staticmethod
    def NamedOutput(**outputs: Any) -> Any:
        named = [make_node("NoOp", [as_variable(x)], {}, name) for name, x in outputs.items()]
        return (
            Function._of(named[0]) if len(named) == 1 else as_function([x.outputs for x in named])
        )

    # Structure

    root_function = property(lambda self: Function._of(self._node, primitive=True))

    def _body(self) -> Body:
        if self._node.body is None:
            raise bad_usage(f"{self._node.op_name} is not a block")
        return self._node.body

    @property
    def block_root(self) -> Function:
        outputs = self._body().outputs
        return outputs[0].owner if len(outputs) == 1 else as_function(outputs)

    @property
    def block_arguments_mapping(self) -> list[tuple[Variable, Variable]]:
        return list(zip(self._body().placeholders, self._node.inputs, strict=True))

    def find_all_with_name(self, name: str, depth: int = 0) -> list[Any]:
        return [x for x in members_of(self, depth) if x.name == name]

    def find_by_name(self, name: str, depth: int = 0) -> Any:
        if not isinstance(name, str):
            raise bad_value(f"a name is a string, not {type(name).__name__}")
        found = self.find_all_with_name(name, depth)
        if len(found) > 1:
            raise bad_value(f"{len(found)} nodes are named '{name}'; use find_all_with_name")
        return found[0] if found else None

    def __getattr__(self, name: str) -> Any:
        """What its one output has, or else the node or variable of that name."""
        if name.startswith("_") or "_node" not in vars(self):
            raise AttributeError(name)
        if len(self.outputs) == 1 and hasattr(self.output, name):
            return getattr(self.output, name)
        own = [x for x in self._node.operands if x.name == name and not x.is_output]
        found = own if self.is_block and own else self.find_all_with_name(name)
        if not found:
            inner = dict.fromkeys(nodes.members(list(self.outputs), 1))
            found = [_member(x) for x in inner if x.name == name]
        if len(found) != 1:
            raise AttributeError(
                f"{self._node.op_name} has {len(found) or 'no'} members named '{name}'"
            )
        return found[0]

    # New graphs from old

    def _cloned(self, cloner: Cloner) -> Function:
        root, outputs = self._node, cloner.variables(self._node.outputs)
        node = outputs[0]._node
        if root.op == "Combine" or node is None or node.outputs != outputs:
            node = make_node("Combine", outputs, {}, root.name)
        duplicate: Function = Function._of(node)
        mapped = [cloner.variable(x) for x in self._order]
        duplicate._order = [x for x in mapped if x.is_input or x.is_placeholder]
        return duplicate

    def clone(self, method: Any, substitutions: Mapping[Any, Any] | None = None) -> Function:
        if not isinstance(substitutions, Mapping | None):
            raise bad_type("the substitutions must be a dict")
        pairs = (substitutions or {}).items()
        if any(x is None for pair in pairs for x in pair):
            raise _NotFound(at_script("a substitution has None, as when a search found no node"))
        mapping = {as_variable(old): as_variable(new) for old, new in pairs}
        shared = {x: x for x in nodes.leaves(list(mapping.values())) if x.is_input}
        mapping = shared | mapping
        return self._cloned(Cloner(CloneMethod(method).value, mapping))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """On variables it gives a function that shares the parameters, and on data its value."""
        given = [
            x
            for arg in (*args, *kwargs.values())
            for x in (arg if isinstance(arg, tuple) else [arg])
        ]
        if not any(isinstance(x, Operators) for x in given):
            bound = self._bound(args, kwargs)
            if self.placeholders:
                return self(*(Constant(bound[x]) for x in self.placeholders))
            values = self.eval(bound)
            return _Values.of(self.outputs, values) if isinstance(values, dict) else values
        bound = self._bound([x for arg in args for x in as_variables(arg)], kwargs)
        mapping = {hole: as_variable(x) for hole, x in bound.items()}
        applied = self._cloned(Cloner("share", mapping, only_changed=True))
        applied._order = ()
        return applied

    def __rshift__(self, other: Any) -> Function:
        if isinstance(other, tuple):
            shares = self.outputs if len(self.outputs) == len(other) else [self] * len(other)
            result = as_function([f(x) for f, x in zip(other, shares, strict=True)])
        else:
            result = as_function(other(*self.outputs))
        result._order = self._order
        return result

    def __lshift__(self, other: Any) -> Any:
        return self(other)

    def replace_placeholders(self, substitutions: Mapping[Variable, Any]) -> Function:
        mapping = {hole: as_variable(x) for hole, x in substitutions.items()}
        edited = [x for x in nodes.in_order(self._node.outputs) if mapping.keys() & x.inputs]
        for node in edited:
            node.inputs = [mapping.get(x, x) for x in node.inputs]
        if self._node.op == "Combine":
            self._node.inputs = self._node.outputs = [mapping.get(x, x) for x in self._node.inputs]
        self._order = [y for y in (mapping.get(x, x) for x in self._order) if not y.is_output]
        after_replacing(self._node.outputs)
        note_edit(edited)
        return self

    def replace_placeholder(self, substitution: Any) -> Function:
        return self.replace_placeholders(self._bound([substitution], {}))

    def update_signature(self, *types: Any, **named: Any) -> None:
        """An argument whose type is None stays a placeholder."""
        pairs = self._bound(types, named).items()
        self.replace_placeholders(
            {x: input_of(type, x.name) for x, type in pairs if type is not None}
        )

    def declare_args(self, *types: Any) -> None:
        """The betas' `update_signature`, which uses a variable itself and not its type."""
        pairs = self._bound(types, {}).items()
        self.replace_placeholders(
            {x: y if isinstance(y, Variable) else input_of(y, "") for x, y in pairs}
        )

    # Files

    def save(self, filename: Any, format: ModelFormat = ModelFormat.CNTKv2) -> None:
        if format is ModelFormat.ONNX:
            from gradloom.frontends.cntk._modelfile.onnx_file import save_onnx

            save_onnx(self._node, filename)
        else:
            writing.save(self._node, filename)

    def restore(self, filename: Any) -> None:
        """Takes the values of a saved model that has the same structure."""
        ours, theirs = ([*f.parameters, *f.constants] for f in (self, Function.load(filename)))
        if [x.shape for x in ours] != [x.shape for x in theirs]:
            raise bad_value(f"the model in {filename} has other parameters than this one")
        for own, saved in zip(ours, theirs, strict=True):
            own.value = saved.value

    save_model, restore_model = save, restore

    @staticmethod
    def register_udf_deserialize_callback(op_name: str, callback: Callable[..., Any]) -> None:
        reading.deserializers[op_name] = callback

    @staticmethod
    def load(model: Any, device: Any = None, format: ModelFormat = ModelFormat.CNTKv2) -> Function:
        if format is ModelFormat.ONNX:
            from gradloom.frontends.cntk._modelfile.onnx_import.onnx_function import load_onnx

            return as_function(Function._of(load_onnx(model)))
        return as_function(Function._of(reading.load(model)))


def _member(item: FunctionNode | Variable) -> Any:
    return Function._of(item, primitive=True) if isinstance(item, FunctionNode) else item


def members_of(root: Any, depth: int) -> Iterator[Any]:
    """The nodes and leaves in CNTK's order, entering `depth` blocks, or all for -1.

    As in CNTK, each block that is entered counts against those that feed it as well.
    """
    pending = deque[tuple[FunctionNode | Variable, int]]([(as_function(root)._node, depth)])
    seen: set[FunctionNode | Variable] = set()
    while pending:
        item, left = pending.popleft()
        if item in seen:
            continue
        seen.add(item)
        yield _member(item)
        if isinstance(item, FunctionNode) and item.body and left:
            seen.update(item.body.placeholders)
            inner = (*item.inputs, *item.ranges, *item.body.outputs)
            pending.extend((x._node or x, left - 1) for x in inner)
        elif isinstance(item, FunctionNode):
            pending.extendleft((x._node or x, left) for x in item.written_operands[::-1])


Variable.owner = property(lambda x: x._node and Function._of(x._node, primitive=True))
Variable.eval = lambda x, *args, **kwargs: as_function(x).eval(*args, **kwargs)
