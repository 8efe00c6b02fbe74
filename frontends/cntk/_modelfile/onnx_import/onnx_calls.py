"""Traces an ONNX graph into the IR, a node at a time.

What the file holds, and what follows from shapes alone, stays an array until an op needs it as a
value. So a `Reshape` gets numbers or symbols for its extents.
"""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError, shortened
from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.cntk._modelfile.dictionary import FormatError
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import unsupported

OnnxTensor = Value | Array
"""An array of objects holds extents, which may be symbolic."""
Scope = ChainMap[str, OnnxTensor]
OnnxMeaning = Callable[..., Any]
"""Takes a call and its operands, with None for one that is left out. Gives a tensor or a list."""
_Meaning = TypeVar("_Meaning", bound=OnnxMeaning)

ON_VALUES: dict[str, OnnxMeaning] = {}
ON_EXTENTS: dict[str, OnnxMeaning] = {}
"""Used instead if all operands are arrays of integers or flags. Giving None declines."""


def means(*kinds: str, table: dict[str, OnnxMeaning] = ON_VALUES) -> Callable[[_Meaning], _Meaning]:
    def register(meaning: _Meaning) -> _Meaning:
        table.update(dict.fromkeys(kinds, meaning))
        return meaning

    return register


def stored_array(tensor: TensorProto) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise unsupported("ONNX weights that lie in other files")
    dtype = element_type(tensor.data_type)
    return numpy_helper.to_array(tensor).astype(dtype.numpy, copy=False)


def element_type(number: int) -> DType:
    is_plain = TensorProto.FLOAT <= number <= TensorProto.UINT64 and number != TensorProto.STRING
    if not (is_plain or number == TensorProto.BFLOAT16):
        raise unsupported(f"the ONNX type {TensorProto.DataType.Name(number)}")
    if number == TensorProto.FLOAT16:  # As everywhere in this frontend.
        return DType.F32
    return DType.of(helper.tensor_dtype_to_np_dtype(number))


def as_value(x: OnnxTensor) -> Value:
    if isinstance(x, Value):
        return x
    if x.dtype == object:
        return ops.reshape(numeric.vector(x.ravel().tolist()), x.shape)
    return ops.constant(x)


def boxed(extents: Sequence[int]) -> Array:
    """NumPy would ask a symbol for its number, if it were given the list."""
    array = np.empty(len(extents), object)
    for place, extent in enumerate(extents):
        array[place] = extent
    return array


@dataclass
class OnnxCall:
    """One node. An attribute that its meaning does not read is refused."""

    node: NodeProto
    opset: int
    scope: Scope

    def __post_init__(self) -> None:
        self.unread = {x.name for x in self.node.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        found = [helper.get_attribute_value(x) for x in self.node.attribute if x.name == name]
        if not found:
            return default
        return found[0].decode() if isinstance(found[0], bytes) else found[0]

    def __getitem__(self, name: str) -> Any:
        if (found := self.get(name)) is None:
            raise FormatError(f"is damaged: {self} has no '{name}'")
        return found

    def only(self, name: str, supported: Any) -> None:
        if (found := self.get(name, supported)) != supported:
            raise self.refusal(f"{name}={shortened(repr(found))}")

    def numbers(self, operand: OnnxTensor | None, name: str = "", default: Any = None) -> Any:
        """A list that early opsets have as the attribute `name`, and later ones as an operand."""
        if isinstance(operand, Value):
            raise self.refusal("a shape or an axis that depends on the data")
        return self.get(name, default) if operand is None else operand.ravel().tolist()

    def wants(self, output: int) -> bool:
        return any(self.node.output[output : output + 1])

    def run(self, graph: GraphProto, arguments: Sequence[Value]) -> list[Value]:
        """One of its subgraphs, which sees every name around it."""
        given = dict[str, OnnxTensor](zip((x.name for x in graph.input), arguments, strict=True))
        given |= {x.name: stored_array(x) for x in graph.initializer}
        return trace_graph(graph, self.opset, self.scope.new_child(given))

    def refusal(self, what: str) -> GradloomError:
        return unsupported(f"{what}, as in {self}")

    def __str__(self) -> str:
        name = self.node.name or "".join(self.node.output[:1])
        return f"the ONNX {self.node.op_type[:40]} '{name[:80]}'"


def trace_graph(graph: GraphProto, opset: int, scope: Scope) -> list[Value]:
    for node in graph.node:
        made = _results(OnnxCall(node, opset, scope), [scope[x] if x else None for x in node.input])
        scope.update(zip(node.output, made, strict=False))
    return [as_value(scope[x.name]) for x in graph.output]


def _results(call: OnnxCall, operands: Sequence[OnnxTensor | None]) -> list[OnnxTensor]:
    kind, made = call.node.op_type, None
    if call.node.domain not in ("", "ai.onnx") or kind not in ON_VALUES:
        raise unsupported(str(call))
    if kind in ON_EXTENTS and all(x is None or _holds_extents(x) for x in operands):
        made = ON_EXTENTS[kind](call, *operands)
    made = ON_VALUES[kind](call, *operands) if made is None else made
    if call.unread:
        raise call.refusal(f"the attribute '{min(call.unread)[:40]}'")
    results = made if isinstance(made, list) else [made]
    if any(call.node.output[len(results) :]):
        raise call.refusal(f"more than {len(results)} outputs")
    return [x if isinstance(x, Value | np.ndarray) else _scalar(x) for x in results]


def _holds_extents(x: OnnxTensor) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in (np.int64, object, bool)


def _scalar(x: Any) -> Array:
    """NumPy gives the element itself where a result has no axes."""
    return np.asarray(x) if isinstance(x, np.generic) else boxed([x]).reshape(())
