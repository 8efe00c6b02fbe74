"""Reads a model file. It never imports or runs code that the file names."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import GradloomError, UnsupportedError, shortened
from gradloom.compiler.ir import Array, Shape
from gradloom.frontends.cntk._graph.loops import DELAYS, groups
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode
from gradloom.frontends.cntk._graph.rules import RULES
from gradloom.frontends.cntk._graph.shape_inference import infer_group, make_node
from gradloom.frontends.cntk._modelfile import expansions
from gradloom.frontends.cntk._modelfile.brainscript.stored_network import MARK
from gradloom.frontends.cntk._modelfile.brainscript.upgrading import upgraded
from gradloom.frontends.cntk._modelfile.dictionary import FormatError, decode
from gradloom.frontends.cntk._modelfile.primitives import DTYPES, EARLY_OPS, NAMES, READERS
from gradloom.frontends.cntk._modelfile.writing import (
    KINDS,
    NOTES,
    QUANTIZERS,
    Entries,
    as_dictionary,
)
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable
from gradloom.frontends.common.script.location import at_script, bad_value, unsupported

_KIND_NAMES = {number: kind for kind, number in KINDS.items()}
_SUMS_STEPS = -2
_ARGUMENTS = "block_function_composite_arguments_map_"


deserializers: dict[str, Callable[..., Any]] = {}
"""What scripts have registered to rebuild their user functions, by the op's name."""
user_classes: list[Any] = []
"""Every subclass of UserFunction, oldest first."""


def name_and_bytes(model: Any) -> tuple[str, bytes]:
    if isinstance(model, bytes | bytearray | memoryview):
        return "the model", bytes(model)
    with explaining(str(model)):
        return str(model), Path(model).read_bytes()


def load(model: Any) -> FunctionNode:
    name, data = name_and_bytes(model)
    with explaining(name):
        if data.startswith(MARK):
            return upgraded(data)
        top = dictionary(data)
    return build(top, name)


def dictionary(data: bytes) -> Entries:
    """A CNTK 1 file gives the one that it would be saved as."""
    if data.startswith(MARK):
        return as_dictionary(upgraded(data))
    if data.startswith(b"version https://git-lfs"):
        raise FormatError("is a Git LFS pointer; fetch the file with `git lfs pull`")
    top = decode(data)
    if top.get("type") != "CompositeFunction" or "primitive_functions" not in top:
        raise FormatError("is cut short, or is not a CNTK model")
    return top


def build(top: Entries, name: str, *, user_functions: bool = True) -> FunctionNode:
    """Without `user_functions`, one is refused even if its class has been imported."""
    with explaining(name):
        root = _GraphReader(top, name, user_functions).build(top["root"])
    root.name = root.name or top.get("name", "")
    return root


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Restates whatever a bad file causes as one line about that file."""
    try:
        yield
    except OSError as error:
        raise bad_value(f"cannot read {name}: {error.strerror}") from None
    except FormatError as error:
        raise bad_value(f"{name} {error}") from None
    except GradloomError as error:
        if name in str(error):
            raise
        cause = shortened(str(error).removeprefix(at_script("")))
        raise type(error)(at_script(f"{name} cannot be loaded: {cause}")) from None
    except RecursionError:
        raise bad_value(f"{name} is damaged, or its blocks are nested too deeply") from None
    except MemoryError:
        raise bad_value(f"{name} is damaged, or does not fit in memory") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise bad_value(f"{name} is damaged or incomplete ({shortened(repr(error))})") from error


def _variable(entries: Entries) -> Variable:
    kind, name = _KIND_NAMES[entries["kind"]], entries.get("name", "")
    dtype = DTYPES.get(entries["data_type"])
    if kind in ("Parameter", "Constant"):
        _require_filled(entries["shape"], entries["value"])
    if kind == "Parameter" and entries["needs_gradient"]:
        return Parameter(entries["shape"], entries["value"], dtype, name=name)
    if kind in ("Parameter", "Constant"):
        return Constant(entries["value"], entries["shape"], dtype, name=name)
    facts = entries["needs_gradient"], entries["is_sparse"], entries["dynamic_axis"], name
    return Variable(entries["shape"], dtype, *facts, kind=kind)


def _require_filled(shape: Shape, value: Array) -> None:
    """A variable would repeat a small value to fill any shape that the file claims."""
    if min(shape, default=0) >= 0 and math.prod(shape) != value.size:
        raise FormatError(f"is damaged: a variable of shape {shape} has {value.size} values")


def _deserializer(state: Entries) -> Callable[..., Any]:
    if state["op_name"] in deserializers:
        return deserializers[state["op_name"]]
    named = [x for x in user_classes[::-1] if x.__name__ == state["class"]]
    named.sort(key=lambda x: x.__module__ != state["module"])
    if not named or not hasattr(named[0], "deserialize"):
        wanted = f"{state['module']}.{state['class']}"
        raise FormatError(f"needs the user function {wanted}; import it, with its deserialize")
    deserialize: Callable[..., Any] = named[0].deserialize
    return deserialize


def _quantizers(attributes: Entries) -> Entries:
    if not (stored := attributes.get(QUANTIZERS)):
        return {}
    if stored["version"] > 1:
        raise FormatError("has quantizers from a later release of Gradloom")
    ranges = {name: list(map(Constant, ends)) for name, *ends in stored["ranges"]}
    return {"bits": stored["bits"], "ranges": ranges}


def _producer(uid: str) -> str:
    return uid.rpartition("_Output_")[0]


class _GraphReader:
    def __init__(self, top: Entries, name: str, user_functions: bool) -> None:
        self._name, self._user_functions = name, user_functions
        self._functions = {x["uid"]: x for x in top["primitive_functions"]}
        # CNTK also lists, as a placeholder, each output that it read before writing its function.
        leaves = [x for x in top["inputs"] if _producer(x["uid"]) not in self._functions]
        self._leaves = {x["uid"]: _variable(x) for x in leaves}
        self._nodes: dict[str, FunctionNode] = {}
        self._ahead: dict[Variable, str] = {}
        """Placeholders for the outputs that a loop reads before they are built."""

    def build(self, root: str) -> FunctionNode:
        outer, self._ahead = self._ahead, {}
        order = self._in_order(root)
        for uid in order:
            entries = self._functions[uid]
            self._nodes[uid] = node = self._node(entries)
            node.notes.update(entries.get("attributes", {}).get(NOTES, {}))
        if self._ahead:
            self._close_loops([self._nodes[uid] for uid in order])
        self._ahead = outer
        return self._nodes[root]

    def _close_loops(self, nodes: list[FunctionNode]) -> None:
        if any(_producer(uid) not in self._nodes for uid in self._ahead.values()):
            raise FormatError("is damaged: a function reads a value that nothing makes")
        made = {hole: self._variable(uid) for hole, uid in self._ahead.items()}
        for node in nodes:
            node.inputs[:] = [made.get(x, x) for x in node.inputs]
        for group in groups(nodes[-1].outputs):
            if group.is_loop and not any(x.body or x.op in DELAYS for x in group.nodes):
                raise FormatError("is damaged: it has a loop without a past or a future value")
            infer_group(group)

    def _in_order(self, root: str) -> list[str]:
        """What is still to be built for a function, operands first unless they close a loop."""
        order: dict[str, None] = {}
        pending, entered = [(root, False)], set()
        while pending:
            uid, expanded = pending.pop()
            if expanded:
                order[uid] = None
            elif uid not in entered and uid not in self._nodes:
                entered.add(uid)
                operands = [x for x in self._functions[uid]["inputs"] if x not in self._leaves]
                pending += [(uid, True), *((_producer(x), False) for x in operands)]
        return list(order)

    def _variables(self, uids: list[str]) -> list[Variable]:
        return list(map(self._variable, uids))

    def _variable(self, uid: str) -> Variable:
        if uid in self._leaves:
            return self._leaves[uid]
        if node := self._nodes.get(_producer(uid)):
            return node.outputs[int(uid.split("_")[-1])]
        self._ahead[hole := Variable(kind="Placeholder")] = uid
        return hole

    def _node(self, entries: Entries) -> FunctionNode:
        name = entries.get("name", "")
        if entries["type"] == "UserDefinedFunction":
            return self._user_function(entries, name)
        op = NAMES.get(entries["op"], f"number {entries['op']}")
        if op == "Block":
            return self._block(entries, name)
        if op in EARLY_OPS:
            op, attributes = EARLY_OPS[op]
            return make_node(op, self._variables(entries["inputs"]), dict(attributes), name)
        if op not in RULES and op != "Combine":
            raise unsupported(f"the op {op}, which {self._name} has at '{name or entries['uid']}'")
        inputs, stored = self._variables(entries["inputs"]), entries["attributes"]
        if op == "ROIPooling" and ("spatialScale" not in stored or stored.get("poolingType")):
            raise unsupported(f"the early form of ROIPooling, which {self._name} has")
        if op == "BatchNormalization":
            inputs += [Constant(0)] * (6 - len(inputs))  # Early files have no count.
        if op == "Times" and stored.get("inferInputRankToMap") == _SUMS_STEPS:
            steps = make_node(op, inputs, READERS[op](stored) | {"infer_rank": -1})
            return make_node("SequenceSum", steps.outputs, {}, name)
        return make_node(op, inputs, READERS[op](stored) if op in READERS else {}, name)

    def _user_function(self, entries: Entries, name: str) -> FunctionNode:
        if entries.get("native"):
            raise unsupported(f"the native user function '{name}' of {self._name}")
        state, inputs = entries["user_defined_state"], self._variables(entries["inputs"])
        if not self._user_functions:
            what = f"the user function {state['module']}.{state['class']}"
            raise UnsupportedError(f"{self._name} needs {what}, which only a script can supply")
        node: FunctionNode = _deserializer(state)(inputs, name, state["state"])._node
        return node

    def _block(self, entries: Entries, name: str) -> FunctionNode:
        op_name, root = (
            entries["block_function_op_name"],
            entries["block_function_composite"]["root"],
        )
        # The operands will give them their shapes, and axes that have their names from this graph.
        keys = entries[_ARGUMENTS + "keys"]
        holes = [Variable(name=self._leaves[uid].name, kind="Placeholder") for uid in keys]
        self._leaves.update(zip(keys, holes, strict=True))
        operands = self._variables(entries[_ARGUMENTS + "values"])
        members = [self._functions[uid] for uid in self._in_order(root)]
        ops = {NAMES.get(x.get("op"), ""): x.get("attributes", {}) for x in members}
        if primitive := expansions.recognized(op_name, ops):
            return make_node(primitive[0], operands, primitive[1], name)
        body = Body(op_name, self.build(root).outputs, holes)
        return make_node("Block", operands, _quantizers(entries["attributes"]), name, body)
