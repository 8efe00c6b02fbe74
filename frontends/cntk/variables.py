"""The leaves of a graph, and the outputs of its nodes."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, Shape
from gradloom.frontends.cntk._data_types import UNKNOWN_TYPE, numpy_type, type_number
from gradloom.frontends.cntk._variable_types import ANY_SHAPE, VariableType
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.default_options import default_override_or, get_default_override
from gradloom.frontends.cntk.initializer import Initializer, _next_generator
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.runtime import State

if TYPE_CHECKING:
    from gradloom.frontends.cntk._graph.nodes import FunctionNode

__all__ = ["Constant", "FreeDimension", "InferredDimension", "Parameter", "Record", "Variable"]

InferredDimension, FreeDimension = -1, -3
UNKNOWN: Shape = ANY_SHAPE
"""The shape of what still depends on a placeholder."""
_OPEN_EXTENTS = {InferredDimension: "?", FreeDimension: "*", UNKNOWN[0]: "???"}
_numbers = itertools.count()


def new_uid(kind: str) -> str:
    return f"{kind}{next(_numbers)}"


def as_shape(shape: Any) -> Shape:
    try:
        return tuple(int(extent) for extent in np.atleast_1d(shape))
    except (TypeError, ValueError):
        raise bad_type(f"a shape is an integer or a tuple of them, not {shape!r}") from None


def as_dtype(dtype: Any) -> Any:
    """None stays None: a type that is still to be taken from the other operands."""
    dtype = get_default_override(None, dtype=default_override_or(None) if dtype is None else dtype)
    if type_number(dtype) == UNKNOWN_TYPE:
        return None
    dtype = numpy_type(dtype)
    if dtype is np.float16:
        notice("float16 variables are computed in float32")
        return np.float32
    if dtype not in (np.float32, np.float64):
        raise bad_value(f"variables are float32 or float64, not {dtype.__name__}")
    return dtype


class Record(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the record has no '{name}'") from None

    def updated_with(self, **more: Any) -> Record:
        return Record(self, **more)


class Operators:
    """The arithmetic that variables and functions share. `cntk.ops` attaches it."""

    __array_ufunc__ = None
    """So that an array on the left leaves the operation to us."""
    __iter__ = None
    __add__: ClassVar[Any]
    __radd__: ClassVar[Any]
    __sub__: ClassVar[Any]
    __rsub__: ClassVar[Any]
    __mul__: ClassVar[Any]
    __rmul__: ClassVar[Any]
    __truediv__: ClassVar[Any]
    __rtruediv__: ClassVar[Any]
    __matmul__: ClassVar[Any]
    __pow__: ClassVar[Any]
    __neg__: ClassVar[Any]
    __abs__: ClassVar[Any]
    __getitem__: ClassVar[Any]


class Variable(Operators):
    # These give or need a Function, so `ops.functions` attaches them.
    owner: ClassVar[Any]
    eval: ClassVar[Any]

    _spare_axes = 0
    """How many leading axes of one a loop has added. Inferred weights leave those out."""
    _stands_for: tuple[FunctionNode, int] | None = None
    """For a placeholder of a block's body: the block, and the number of its operand."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = None,
        needs_gradient: bool = False,
        is_sparse: bool = False,
        dynamic_axes: Any = None,
        name: str = "",
        *,
        kind: str = "Input",
    ) -> None:
        self.shape = UNKNOWN if shape is None else as_shape(shape)
        self._dtype = as_dtype(dtype)
        axes = Axis.default_input_variable_dynamic_axes() if dynamic_axes is None else dynamic_axes
        axes = [axes] if isinstance(axes, Axis) else axes
        self.dynamic_axes = tuple(sorted(axes, key=lambda axis: not axis.is_batch_axis))
        self.needs_gradient, self.is_sparse, self.name = needs_gradient, is_sparse, name
        self._kind, self.uid = kind, new_uid(kind)
        self._node: FunctionNode | None = None

    @property
    def dtype(self) -> Any:
        return self._dtype or np.float32

    def get_data_type(self) -> int:
        is_open = self._dtype is None and (self.shape == UNKNOWN or self._awaits_shape)
        return UNKNOWN_TYPE if is_open else type_number(self.dtype)

    @property
    def _type(self) -> VariableType:
        axes = Axis.unknown_dynamic_axes() if self.shape == UNKNOWN else self.dynamic_axes
        return VariableType(self.shape, self.is_sparse, axes, self.dtype, self.needs_gradient)

    _awaits_shape = property(lambda self: False)
    is_input = property(lambda self: self._kind == "Input")
    is_output = property(lambda self: self._kind == "Output")
    is_parameter = property(lambda self: self._kind == "Parameter")
    is_constant = property(lambda self: self._kind == "Constant")
    is_placeholder = property(lambda self: self._kind == "Placeholder")

    @property
    def _sequence_axis(self) -> Axis | None:
        return next((axis for axis in self.dynamic_axes if axis.is_sequence_axis), None)

    def has_batch_axis(self) -> bool:
        return bool(self.dynamic_axes)

    def has_sequence_axis(self) -> bool:
        return self._sequence_axis is not None

    def as_parameter(self) -> Variable:
        return self

    as_constant = as_parameter

    def _twin(self) -> Variable:
        """A new input or placeholder like this one."""
        facts = self.needs_gradient, self.is_sparse, self.dynamic_axes, self.name
        return Variable(self.shape, self._dtype, *facts, kind=self._kind)

    def _as_placeholder(self) -> Variable:
        """What stands for it inside a block."""
        facts = self.needs_gradient, self.is_sparse, self.dynamic_axes
        return Variable(self.shape, self._dtype, *facts, kind="Placeholder")

    def __repr__(self) -> str:
        axes = ", ".join("#" if axis.is_batch_axis else "*" for axis in self.dynamic_axes)
        extents = " x ".join(_OPEN_EXTENTS.get(n, str(n)) for n in self.shape)
        axes = extents if self.shape == UNKNOWN and not isinstance(self, _Stored) else axes
        return f"{self._kind}('{self.name or self.uid}', [{axes}], [{extents}])"

    as_string = __repr__


def _as_array(data: Any) -> Array:
    data = data.asarray() if hasattr(data, "asarray") else data
    return np.asarray(data.toarray() if hasattr(data, "toarray") else data)


def _spells(given: Shape, shape: Any) -> bool:
    """Whether an array is the declared one laid flat, or but for axes of one.

    Any other array keeps its own shape, as in CNTK, which never looks at what was declared.
    """
    declared = as_shape(shape) if np.ndim(shape) <= 1 else UNKNOWN
    own, wanted = ([n for n in side if n != 1] for side in (given, declared))
    return min(declared, default=0) >= 0 and own in (wanted, [math.prod(declared)])


class _Stored(Variable):
    """Its value is drawn once its shape is known."""

    _may_narrow = False
    """Whether it is float64 only because its first value was, and no op has used it yet."""

    def __init__(self, shape: Any, init: Any, dtype: Any, name: str, kind: str) -> None:
        if isinstance(init, _Stored):
            init = init.value
        if isinstance(init, VariableType):
            raise bad_value(f"{init} is only a type; input_variable(**{init}) makes a variable")
        if not isinstance(init, Initializer):
            init = _as_array(init)
            if init.dtype.kind not in "biuf":
                raise bad_type(f"a {kind.lower()} cannot start from {init.tolist()!r:.60}")
            if shape is None or (init.ndim and not _spells(init.shape, shape)):
                shape = init.shape
        super().__init__(shape, dtype, kind == "Parameter", False, (), name, kind=kind)
        self._init: Any = init
        self._held: State | None = None
        self._settle(self.shape)

    _awaits_shape = property(lambda self: self._held is None)

    def _settle(self, shape: Shape, dtype: Any = None) -> None:
        """Take what was inferred from the other operands."""
        if self._held is None:
            self.shape, self._dtype = shape, self._dtype or dtype
            if min(shape, default=0) >= 0:
                start = (
                    self._init.draw(shape) if isinstance(self._init, Initializer) else self._init
                )
                self._held, self._init = State(self._fitted(start)), None

    def _narrow(self) -> None:
        self._dtype, self._held = None, State(self.value.astype(np.float32))

    def _fitted(self, value: Any) -> Array:
        array = np.asarray(value, self.dtype)
        if array.size == np.prod(self.shape, dtype=int):
            return array.reshape(self.shape)
        try:
            return np.broadcast_to(array, self.shape)
        except ValueError:
            raise bad_value(f"{self} cannot hold a value of shape {array.shape}") from None

    @property
    def _state(self) -> State:
        if self._held is None:
            raise bad_value(f"the shape of {self} is not known yet; apply its function to an input")
        return self._held

    @property
    def value(self) -> Array:
        return self._state.read()

    @value.setter
    def value(self, value: Any) -> None:
        value = _as_array(value)
        self._settle(value.shape)
        if value.ndim and np.squeeze(value).shape != tuple(n for n in self.shape if n != 1):
            raise bad_value(f"{self} cannot take a value of shape {value.shape}")
        self._state.write(self._fitted(value))

    def set_value(self, value: Any) -> None:
        self.value = value

    def asarray(self) -> Array:
        return self.value

    def _copy(self, kind: type[Parameter | Constant]) -> _Stored:
        if isinstance(self._init, Initializer) and self._init.seed is None:
            # Both are still to be drawn, and must come out equal.
            self._init = replace(self._init, seed=int(_next_generator().integers(1, 2**31)))
        copy = object.__new__(kind)
        start = self._init if self._held is None else self.value
        _Stored.__init__(copy, self.shape, start, self._dtype, self.name, kind.__name__)
        return copy


class Parameter(_Stored):
    def __init__(
        self,
        shape: Any = None,
        init: Any = None,
        dtype: Any = None,
        device: Any = None,
        name: str = "",
    ) -> None:
        super().__init__(shape, 0 if init is None else init, dtype, name, "Parameter")


class Constant(_Stored):
    def __init__(
        self,
        value: Any = None,
        shape: Any = None,
        dtype: Any = None,
        device: Any = None,
        name: str = "",
    ) -> None:
        super().__init__(shape, 0 if value is None else value, dtype, name, "Constant")
