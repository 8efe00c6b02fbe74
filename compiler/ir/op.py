"""What an op is, and the table of ops by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from gradloom.compiler.errors import OpError, UnsupportedError
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.ir.graph import OPS, Graph, Node, Value
from gradloom.compiler.ir.host import Host
from gradloom.compiler.ir.traits import Binding, Kind
from gradloom.compiler.ir.types import Array, TensorType

Gradients = Sequence[Value | None]


@dataclass(frozen=True)
class Op:
    """Frozen attributes, a type rule, a NumPy meaning and a gradient.

    Subclasses spell out their operands in `infer`, `reference` and `decompose`.
    """

    name: ClassVar[str]
    op_kind: ClassVar[Kind] = Kind.OPAQUE
    """Not `kind`, which is for ops that want an attribute of that name."""
    overwrites: ClassVar[int | None] = None
    """The operand in whose memory the result is made, by changing part of it."""
    accumulates: ClassVar[bool] = False
    """It adds up many elements, and so needs more precision than a 16-bit float has."""
    keeps_elements: ClassVar[bool] = False
    """Each element of its first result is one of its first operand's, or zero."""
    element_cost: ClassVar[int] = 7
    """Rough vector instructions per element, for deciding what to recompute."""
    effectful: ClassVar[bool] = False
    """Effects keep their order, and are neither merged nor removed."""
    needs_runtime: ClassVar[bool] = False
    """The result depends on more than the operands, so it cannot be folded."""

    def infer(self, *inputs: Any, **_: Any) -> TensorType | Sequence[TensorType]:
        """The result types. Raises OpError when the operands or attributes are invalid."""
        raise NotImplementedError

    def reference(self, *inputs: Any, **_: Any) -> Array | Sequence[Array]:
        """The op's meaning, which every pass and kernel is tested against."""
        raise NotImplementedError

    def gradient(self, node: Node, *grads: Any, **_: Any) -> Gradients:
        """Emit each operand's gradient, given each result's. None stands for zero."""
        raise UnsupportedError(f"{self.name} has no gradient")

    def bindings(self, node: Node) -> Sequence[Binding]:
        """How values enter and leave each of the node's regions."""
        return ()

    def overwritten(self, node: Node) -> Value | None:
        return None if self.overwrites is None else node.inputs[self.overwrites]

    def result_types(
        self, inputs: Sequence[TensorType], regions: Sequence[Graph] = ()
    ) -> Sequence[TensorType]:
        if regions:
            raise OpError("takes no region")
        arity = _arity(type(self).infer)
        if arity is not None and len(inputs) != arity:
            raise OpError(f"takes {arity} operand{'s' * (arity != 1)}, not {len(inputs)}")
        types = self.infer(*inputs)
        return (types,) if isinstance(types, TensorType) else types

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        """Like `reference`, for ops that also need their regions or the outside world."""
        results = self.reference(*inputs)
        return results if isinstance(results, tuple | list) else (results,)

    @classmethod
    def from_text(cls, attributes: dict[str, Any], results: Sequence[TensorType]) -> Self:
        return cls(**attributes)

    def emit(self, *inputs: Value, regions: Sequence[Graph] = ()) -> list[Value]:
        """Add a node to the graph being built and return its results."""
        return current_builder().emit(self, inputs, regions).outputs

    def __call__(self, *inputs: Value) -> Value:
        (result,) = self.emit(*inputs)
        return result


@dataclass(frozen=True)
class CompositeOp(Op):
    """An op that stays whole for the graph passes and is then replaced by simpler ones."""

    op_kind = Kind.COMPOSITE
    accumulates = True

    def decompose(self, *inputs: Any, **_: Any) -> Value | Sequence[Value]:
        raise NotImplementedError


@cache
def _arity(infer: Callable[..., object]) -> int | None:
    parameters = list(inspect.signature(infer).parameters.values())[1:]
    return None if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)


_OpClass = TypeVar("_OpClass", bound=type[Op])


@dataclass_transform(frozen_default=True)
def register_op(name: str, *, eq: bool = True) -> Callable[[_OpClass], _OpClass]:
    """Make a class a frozen dataclass and give it its name in IR text."""

    def register(cls: _OpClass) -> _OpClass:
        if name in OPS:
            raise ValueError(f"an op named {name} exists")
        dataclass(frozen=True, eq=eq)(cls)
        cls.name = name
        OPS[name] = cls
        return cls

    return register
