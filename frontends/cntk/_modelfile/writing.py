"""Writes a function as a model file that CNTK 2.7 reads."""

from pathlib import Path
from typing import Any

from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, in_order, leaves
from gradloom.frontends.cntk._modelfile import expansions
from gradloom.frontends.cntk._modelfile.dictionary import FormatError, Signed, encoded_parts
from gradloom.frontends.cntk._modelfile.primitives import NUMBERS, WRITERS, dtype_number
from gradloom.frontends.cntk.variables import Variable, _Stored, new_uid
from gradloom.frontends.common.script.location import bad_usage, bad_value, unsupported
from gradloom.runtime.system.files import atomic_writer

KINDS = {"Input": 0, "Parameter": 2, "Constant": 3, "Placeholder": 4}
QUANTIZERS, NOTES = "gradloomQuantizers", "customAttributes"
Entries = dict[str, Any]


def as_dictionary(root: FunctionNode) -> Entries:
    writer = _Writer()
    top = writer.composite(root.outputs, root)
    top["inputs"] = list(writer.variables.values())
    top["primitive_functions"] = list(writer.functions.values())
    return top


def save(root: FunctionNode, filename: Any) -> None:
    try:
        parts = encoded_parts(as_dictionary(root))
    except FormatError as error:
        raise bad_value(f"{filename} {error}") from None
    write_file(Path(filename), *parts)


def write_file(path: Path, *parts: bytes | memoryview) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_writer(path) as file:
            file.writelines(parts)
    except OSError as error:
        raise bad_usage(f"cannot write {path}: {error.strerror}") from None


def _header(type: str, version: int, uid: str, name: str = "") -> Entries:
    return {"type": type, "version": version, "uid": uid} | ({"name": name} if name else {})


def _uids(variables: list[Variable]) -> list[str]:
    return [variable.uid for variable in variables]


def _variable(variable: Variable) -> Entries:
    """An output is listed, as a placeholder, if a loop reads it before its function is written."""
    entries = _header("Variable", 1, variable.uid, variable.name) | {
        "kind": KINDS["Placeholder" if variable.is_output else variable._kind],
        "data_type": dtype_number(variable.dtype),
        "shape": variable.shape,
        "dynamic_axis": list(variable.dynamic_axes[::-1]),
        "is_sparse": bool(variable.is_sparse),
        "needs_gradient": bool(variable.needs_gradient),
    }
    return entries | ({"value": variable.value} if isinstance(variable, _Stored) else {})


def _user_state(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _user_state(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_user_state, item))
    return Signed(item) if type(item) is int and abs(item) < 2**31 else item


def _user_function(node: FunctionNode) -> Entries:
    module, name = type(node.user).__module__, type(node.user).__name__
    op_name = node.user._op_name() if node.user.op_name == node.op else node.user.op_name
    state = {"class": name, "module": module, "op_name": op_name, "version": 1}
    return _header("UserDefinedFunction", 0, node.uid, node.name) | {
        "inputs": _uids(node.inputs),
        "native": False,
        "user_defined_state": _user_state(state | {"state": node.user.serialize() or {}}),
    }


def _quantizers(node: FunctionNode) -> Entries:
    """CNTK keeps a block's attributes, and does nothing with them."""
    if "ranges" not in node.attributes:
        return {}
    ranges = [
        [name, low.value, high.value] for name, (low, high) in node.attributes["ranges"].items()
    ]
    return {QUANTIZERS: {"version": 1, "bits": node.attributes["bits"], "ranges": ranges}}


class _Writer:
    def __init__(self) -> None:
        self.variables: dict[Variable, Entries] = {}
        self.functions: dict[FunctionNode, Entries] = {}

    def composite(self, outputs: list[Variable], root: FunctionNode | None = None) -> Entries:
        root = root or outputs[0]._node
        if root is None or root.outputs != outputs:
            root = FunctionNode("Combine", outputs, outputs=outputs)
        for node in (*in_order(outputs), root):
            for operand in node.inputs:
                if operand._node not in self.functions and operand not in self.variables:
                    self.variables[operand] = _variable(operand)
            if node not in self.functions:
                self.functions[node] = _user_function(node) if node.user else self._function(node)
        return _header("CompositeFunction", 3, new_uid("CompositeFunction")) | {"root": root.uid}

    def _function(self, node: FunctionNode) -> Entries:
        entries = _header("PrimitiveFunction", 24, node.uid, node.name)
        notes = {NOTES: _user_state(node.notes)} if node.notes else {}
        if body := node.body or expansions.as_body(node):
            attributes = _quantizers(node) | notes
            return entries | self._block(body, node.inputs) | {"attributes": attributes}
        if node.op == "OnnxModel":
            raise unsupported("saving a model from ONNX in CNTK's format; use ModelFormat.ONNX")
        if node.op not in NUMBERS:
            raise unsupported(f"saving the op {node.op} in a CNTK model file")
        write = WRITERS.get(node.op)
        stored = write(node, **node.attributes) if write else node.attributes
        return entries | {
            "op": NUMBERS[node.op],
            "attributes": stored | notes,
            "inputs": _uids(node.inputs),
        }

    def _block(self, body: Body, operands: list[Variable]) -> Entries:
        used = leaves(body.outputs)
        pairs = [pair for pair in zip(body.placeholders, operands, strict=True) if pair[0] in used]
        holes, given = [hole for hole, _ in pairs], [operand for _, operand in pairs]
        return {
            "op": NUMBERS["Block"],
            "inputs": _uids([x for x in used if isinstance(x, _Stored)] + given),
            "block_function_op_name": body.op_name,
            "block_function_composite": self.composite(body.outputs),
            "block_function_composite_arguments_map_keys": _uids(holes),
            "block_function_composite_arguments_map_values": _uids(given),
        }
