"""Function: a view of a graph from one of its nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk._graph.cloning import Cloner
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode
from gradloom.frontends.cntk._graph.shape_inference import after_replacing, catch_up, make_node
from gradloom.frontends.cntk._modelfile import reading, writing
from gradloom.frontends.cntk._running.evaluation import BackPropState, ForwardBackward
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.runner import note_edit
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, Operators, Variable
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value, unsupported

__all__ = [
    "BlockFunction",
    "CloneMethod",
    "Function",
    "ModelFormat",
    "UserFunction",
    "load_model",
    "native_user_function",
    "placeholder",
    "register_native_user_function",
]


class CloneMethod(Enum):
    share = "share"
    clone = "clone"
    freeze = "freeze"


class ModelFormat(Enum):
    CNTKv2 = 0
    ONNX = 1


def as_variable(x: Any, dtype: Any = None) -> Variable:
    if isinstance(x, Function):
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
    return list(items.outputs) if isinstance(items, Function) else [as_variable(items)]


def as_function(x: Any, name: str = "") -> Function:
    if isinstance(x, Function) and not name:
        return Function._of(x._node) if x._primitive else x
    return Function._of(make_node("Combine", as_variables(x), {}, name))


def apply(op: str, *operands: Any, name: str = "", **attributes: Any) -> Function:
    """Numbers and arrays among the operands take the type of the others."""
    wide = any(isinstance(x, Operators) and as_variable(x)._dtype is np.float64 for x in operands)
    inputs = [as_variable(x, np.float64 if wide else None) for x in operands]
    return Function._of(make_node(op, inputs, attributes, name))


def placeholder(shape: Any = None, dynamic_axes: Any = None, name: str = "") -> Variable:
    axes = (
        [Axis.default_batch_axis()]
        if dynamic_axes in (None, Axis.unknown_dynamic_axes())
        else dynamic_axes
    )
    return Variable(shape, dynamic_axes=axes, name=name, kind="Placeholder")


def block(op_name: str, build: Callable[..., Any], *operands: Any, name: str = "") -> Function:
    """One node that computes `build(*operands)`."""
    holes = [placeholder() for _ in operands]
    wide = any(isinstance(x, Operators) and as_variable(x)._dtype is np.float64 for x in operands)
    inputs = [as_variable(x, np.float64 if wide else None) for x in operands]
    body = Body(op_name, as_variables(build(*holes)), holes)
    return Function._of(make_node("Block", inputs, {}, name, body))


def function_of(holes: Sequence[Variable], result: Any) -> Function:
    """With these placeholders as its arguments, in this order."""
    function = Function._of(as_function(result)._node)
    function._order = holes
    return function


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]


def BlockFunction(op_name: str, name: str) -> Callable[[Callable[..., Any]], Function]:
    def decorate(function: Callable[..., Any]) -> Function:
        holes = [placeholder(name=p.name) for p in _parameters_of(function)]
        return block(op_name, function, *holes, name=name)

    return decorate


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


class Function(Operators):
    _node: FunctionNode
    _primitive = False
    """Whether `inputs` are the node's own operands, and not the leaves of its whole graph."""
    _order: Sequence[Variable] = ()
    """The arguments of a Python signature, which come first and in this order."""
    # `cntk.train` attaches these.
    train: ClassVar[Any]
    test: ClassVar[Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        """As a decorator, builds the graph of a Python function."""
        parameters = _parameters_of(function)
        holes = [placeholder(name=p.name) for p in parameters]
        self._node, self._order = as_function(function(*holes))._node, holes
        types = [getattr(function, "__annotations__", {}).get(p.name) for p in parameters]
        if types and all(map(_is_type, types)):
            self.update_signature(*types)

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
            typed = Function(function)
            typed.update_signature(*types, **named)
            return typed

        return decorate

    @staticmethod
    def NamedOutput(**outputs: Any) -> Any:
        named = [apply("NoOp", x, name=name) for name, x in outputs.items()]
        return named[0] if len(named) == 1 else as_function(named)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and other._node is self._node

    def __hash__(self) -> int:
        return id(self._node)

    def __repr__(self) -> str:
        arguments = ", ".join(map(repr, self.arguments))
        outputs = ", ".join(map(repr, self.outputs))
        return f"{self.name or self._node.op_name}({arguments}) -> {outputs}"

    # Structure

    uid = property(lambda self: self._node.uid)
    is_primitive = property(lambda self: self._primitive)
    is_composite = property(lambda self: not self._primitive)
    is_block = property(lambda self: self._node.body is not None)
    root_function = property(lambda self: Function._of(self._node, primitive=True))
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
        return dict(self._node.attributes)

    def set_attribute(self, name: str, value: Any) -> None:
        if self._node.op != "Dropout" or name != "dropoutRate":
            raise unsupported(f"setting the attribute '{name}' of {self._node.op_name}")
        self._node.attributes["rate"] = float(value)
        note_edit([self._node])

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
        found = [x for x in self._leaves(as_written=True) if x.is_input or x.is_placeholder]
        return tuple(dict.fromkeys([*self._order, *found]))

    signature = arguments

    @property
    def _signature(self) -> Sequence[Variable]:
        """What a call binds. A Python function may also capture another's placeholders."""
        return [x for x in self._order if x.is_placeholder] or self.placeholders or self.arguments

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
        return find_all_with_name(self, name, depth)

    def find_by_name(self, name: str, depth: int = 0) -> Any:
        return find_by_name(self, name, depth)

    def __getattr__(self, name: str) -> Any:
        """What its one output has, or else the node or variable of that name."""
        if name.startswith("_") or "_node" not in vars(self):
            raise AttributeError(name)
        if len(self.outputs) == 1 and hasattr(self.output, name):
            return getattr(self.output, name)
        own = [x for x in self._node.operands if x.name == name and not x.is_output]
        found = (
            own
            if self.is_block and own
            else self.find_all_with_name(name) or self.find_all_with_name(name, 1)
        )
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
        mapping = {as_variable(old): as_variable(new) for old, new in (substitutions or {}).items()}
        shared = {x: x for x in nodes.leaves(list(mapping.values())) if x.is_input}
        mapping = shared | mapping
        return self._cloned(Cloner(CloneMethod(method).value, mapping))

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Variable, Any]:
        wanted = self._signature
        if len(wanted) != len(args) + len(kwargs):
            wanted = self.placeholders or self.arguments
        bound = dict(zip(wanted, args, strict=False))
        bound.update((x, kwargs[x.name]) for x in wanted[len(args) :] if x.name in kwargs)
        if not len(bound) == len(wanted) == len(args) + len(kwargs):
            raise bad_type(
                f"{self._node.op_name} takes {len(wanted)} arguments, not {len(args) + len(kwargs)}"
            )
        return bound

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
        bound = self._bound(types, named)
        self.replace_placeholders({x: _input_of(type, x.name) for x, type in bound.items()})

    # Running

    @property
    def _evaluator(self) -> ForwardBackward:
        evaluator: ForwardBackward = vars(self._node).get("evaluator") or vars(
            self._node
        ).setdefault("evaluator", ForwardBackward())
        return evaluator

    def forward(
        self,
        arguments: Any,
        outputs: Iterable[Any] | None = None,
        keep_for_backward: Iterable[Any] | None = None,
        device: Any = None,
        as_numpy: bool = True,
    ) -> tuple[BackPropState | None, dict[Variable, Any]]:
        wanted = as_variables(list(self.outputs if outputs is None else outputs))
        kept = as_variables(list(keep_for_backward or ()))
        computed = list(dict.fromkeys([*wanted, *kept]))
        data = feed(
            [x for x in nodes.leaves(computed) if x.is_input], _known_names(self, arguments)
        )
        state, arrays = self._evaluator.forward(data, computed, bool(kept))
        values = {
            x: data.result(x, array, as_numpy) for x, array in zip(wanted, arrays, strict=False)
        }
        return state if kept else None, values

    def eval(
        self, arguments: Any = None, outputs: Any = None, device: Any = None, as_numpy: bool = True
    ) -> Any:
        values = self.forward(
            arguments, None if outputs is None else as_variables(outputs), as_numpy=as_numpy
        )[1]
        return values if len(values) > 1 else next(iter(values.values()))

    def backward(
        self,
        state: BackPropState,
        root_gradients: Mapping[Any, Any],
        variables: Iterable[Variable],
        as_numpy: bool = True,
    ) -> dict[Variable, Any]:
        if not isinstance(state, BackPropState):
            raise bad_value("backward needs the state of a forward call with keep_for_backward")
        wanted = sorted(variables, key=lambda x: x.uid)
        seeds = {as_variable(x): seed for x, seed in root_gradients.items()}
        arrays = self._evaluator.backward(state, seeds, wanted)
        return {
            x: state.feed.result(x, array, as_numpy)
            for x, array in zip(wanted, arrays, strict=True)
        }

    def grad(
        self,
        at: Any,
        wrt: Any = None,
        outputs: Any = None,
        device: Any = None,
        as_numpy: bool = True,
        grad_root: Any = None,
    ) -> Any:
        root = as_variable(self if grad_root is None else grad_root)
        wanted = (
            [x for x in self.arguments if x.needs_gradient] if wrt is None else as_variables(wrt)
        )
        state, values = self.forward(at, outputs or [], [root], as_numpy=as_numpy)
        assert state
        grads = self.backward(state, {root: np.ones(())}, wanted, as_numpy)
        found = [x if len(x) != 1 else next(iter(x.values())) for x in (grads, values)]
        return tuple(found) if outputs is not None else found[0]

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
        if format is not ModelFormat.CNTKv2:
            raise unsupported("loading ONNX models")
        return as_function(Function._of(reading.load(model)))


def depth_first_search(root: Any, visitor: Callable[[Any], bool], depth: int = 0) -> list[Any]:
    top = as_function(root)._node
    items = dict.fromkeys([*[top] * bool(top.name), *nodes.members(top.outputs, depth)])
    members = (Function._of(x, primitive=True) if isinstance(x, FunctionNode) else x for x in items)
    return [member for member in members if visitor(member)]


def find_all_with_name(node: Any, node_name: str, depth: int = 0) -> list[Any]:
    return depth_first_search(node, lambda member: member.name == node_name, depth)


def find_by_name(node: Any, node_name: str, depth: int = 0) -> Any:
    found = find_all_with_name(node, node_name, depth)
    if len(found) > 1:
        raise bad_value(f"{len(found)} nodes are named '{node_name}'; use find_all_with_name")
    return found[0] if found else None


def _is_type(annotation: Any) -> bool:
    is_scalar = any(annotation is x for x in (float, np.float32, np.float64))
    return is_scalar or hasattr(annotation, "dynamic_axes") or isinstance(annotation, int | tuple)


def _input_of(type: Any, name: str) -> Variable:
    """From a type, a variable to resemble, or a plain shape."""
    batch = [Axis.default_batch_axis()]
    if callable(type) and not isinstance(type, Operators):
        return Variable((), type if type is not float else None, False, False, batch, name)
    if not hasattr(type, "dynamic_axes"):
        return Variable(type, dynamic_axes=batch, name=name)
    return Variable(
        type.shape, getattr(type, "dtype", None), False, type.is_sparse, type.dynamic_axes, name
    )


def _known_names(function: Function, arguments: Any) -> Any:
    """Names are looked up among all the function's inputs, though only some may be needed."""
    if not isinstance(arguments, Mapping) or not any(isinstance(key, str) for key in arguments):
        return arguments
    by_name = {x.name: x for x in function.arguments}
    repeated = len(by_name) < len(function.arguments)
    return (
        arguments if repeated else {by_name.get(key, key): data for key, data in arguments.items()}
    )


class UserFunction(Function):
    """Subclass it with `infer_outputs`, `forward` and `backward`, which run in Python."""

    _primitive = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        reading.user_classes.append(cls)

    def __init__(
        self, inputs: Any, as_numpy: bool = True, attributes: Any = None, name: str = ""
    ) -> None:
        self.as_numpy = as_numpy
        self._user_node = FunctionNode(
            "UserFunction", as_variables(list(inputs)), dict(attributes or {}), name, user=self
        )

    @property
    def _node(self) -> FunctionNode:  # type: ignore[override]
        """The outputs are asked for late, when the subclass has set its own attributes."""
        node = self._user_node
        if not node.outputs and not vars(self).get("_inferring"):
            self._inferring = True
            try:
                node.adopt(self.infer_outputs())
            finally:
                self._inferring = False
        return node

    name = property(lambda self: self._user_node.name)
    inputs = property(lambda self: tuple(self._user_node.inputs))
    attributes = property(lambda self: self._user_node.attributes)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "dynamic_axes", "owner"):
            return getattr(self.output, name)
        raise AttributeError(f"'{type(self).__name__}' has no attribute '{name}'")

    def infer_outputs(self) -> Sequence[Variable]:
        raise bad_usage(f"{type(self).__name__} does not define infer_outputs")

    def clone(self, cloned_inputs: Any) -> Any:  # type: ignore[override]
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        UserFunction.__init__(duplicate, cloned_inputs, self.as_numpy, self.attributes, self.name)
        return duplicate

    def serialize(self) -> dict[str, Any]:
        return {}


load_model = Function.load
Variable.owner = property(lambda x: x._node and Function._of(x._node, primitive=True))
Variable.eval = lambda x, *args, **kwargs: as_function(x).eval(*args, **kwargs)


def native_user_function(*args: Any, **kwargs: Any) -> Any:
    raise unsupported("native user functions")


register_native_user_function = native_user_function
