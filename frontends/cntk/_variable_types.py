"""What a variable is apart from its value: the types of `cntk.layers.typing`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.common.script.location import bad_type

ANY_SHAPE = (-2,)
FLOATS = (float, np.float16, np.float32, np.float64)


def is_float_type(item: Any) -> bool:
    return any(item is x for x in FLOATS)


@dataclass(frozen=True)
class VariableType:
    shape: Any = ()
    is_sparse: bool = False
    dynamic_axes: tuple[Axis, ...] = (Axis.default_batch_axis(),)
    dtype: Any = None
    needs_gradient: bool = False

    def __getitem__(self, key: Any) -> Any:
        """`Tensor[3, 4]` and `Tensor[np.float64, 3, 4]` make types, and `**` reads the fields."""
        if isinstance(key, str):
            return getattr(self, key)
        shape = key if isinstance(key, tuple) else (key,)
        if shape and is_float_type(shape[0]):
            return replace(self, shape=shape[1:], dtype=shape[0])
        return replace(self, shape=shape)

    def keys(self) -> list[str]:
        """So that `input_variable(**type)` makes a variable of it."""
        given = [name for name in ("dtype", "needs_gradient") if getattr(self, name)]
        return ["shape", "is_sparse", "dynamic_axes", *given]

    def updated_with(self, **fields: Any) -> "VariableType":
        return replace(self, **fields)

    @property
    def shape_is_known(self) -> bool:
        return bool(self.shape != ANY_SHAPE)

    def __call__(self) -> None:
        raise bad_type(f"{self} is only a type; input_variable(**{self}) makes a variable of it")

    def __str__(self) -> str:
        """As a script would write it."""
        text = self._sample_text()
        for axis in (x for x in self.dynamic_axes if not x.is_batch_axis):
            is_plain = axis in (Axis.default_dynamic_axis(), *Axis.unknown_dynamic_axes())
            text = f"Sequence[{text}]" if is_plain else f"SequenceOver[{axis.name}][{text}]"
        return text

    def _sample_text(self) -> str:
        dtype = f"np.{np.dtype(self.dtype).name}" if self.dtype else "float"
        if self.shape in ((), ANY_SHAPE):
            return "tensor" if self.shape else dtype
        kind = "Sparse" if self.is_sparse else "" if self.dynamic_axes else "Parameter"
        items = [dtype] * (dtype not in ("float", "np.float32")) + list(map(str, self.shape))
        return f"{kind}Tensor[{','.join(items)}]"


def as_type(annotation: Any) -> VariableType | None:
    """From a type, a variable to resemble, or a plain shape. None if it is none of these."""
    if isinstance(annotation, VariableType):
        return annotation
    if is_float_type(annotation):
        return VariableType(dtype=None if annotation is float else annotation)
    if isinstance(annotation, int | np.integer | tuple):
        return VariableType()[annotation]  # type: ignore[no-any-return]
    if hasattr(annotation, "dynamic_axes"):
        axes = tuple(annotation.dynamic_axes)
        return VariableType(annotation.shape, annotation.is_sparse, axes, annotation.dtype)
    return None
