"""What a tensor tells about itself: its shape, its type, and how a view lies in its memory."""

import math
from typing import Any

from gradloom.compiler.ir import Array, Shape, dims
from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.extents import ScriptExtent, for_script
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype


class _Size(int):
    """`size` is a method in MindSpore 1.0 and a number later."""

    def __call__(self) -> int:
        return int(self)


class _SymbolicSize(ScriptExtent):
    def __call__(self) -> Any:
        return self + 0


class TensorAttributes(BaseTensor):
    device = "CPU"
    """Where a script's tensors are between calls, whatever runs the graphs."""
    const_arg = init_flag = is_meta = virtual_flag = False
    has_init, init, init_finished = False, None, True
    """Initial values are drawn when a tensor is made."""
    grad: Any = None
    """Where libraries in PyTorch's style keep a gradient. Nothing here sets it."""

    @property
    def shape(self) -> Shape:
        shape = self._type.shape
        return tuple(map(for_script, shape)) if current_frame() else shape

    @property
    def dtype(self) -> mstype.Type:
        return mstype._of(self._type.dtype)

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def size(self) -> Any:
        size = self._type.size
        return for_script(size, _SymbolicSize) if dims.is_symbolic(size) else _Size(size)

    @property
    def itemsize(self) -> int:
        return self._type.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.numel() * self.itemsize

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        size: int = for_script(self._type.size)
        return size

    ndimension, nelement = dim, numel

    @property
    def strides(self) -> Shape:
        """In bytes and, as in MindSpore, of a contiguous tensor even for a view."""
        return tuple(math.prod(self.shape[n + 1 :]) * self.itemsize for n in range(self.ndim))

    def _positions(self) -> Array | None:
        """For a view with elements, where each lies in the tensor that it looks at."""
        view = self._view
        return view.positions if view and view.follows_root() and self._type.size else None

    def stride(self, dim: int | None = None) -> Any:
        """In elements."""
        positions, shape, steps, packed = self._positions(), self.shape, [0] * self.ndim, 1
        for axis in reversed(range(self.ndim)):
            steps[axis] = packed
            if positions is not None and shape[axis] > 1:
                neighbour = tuple(int(n == axis) for n in range(self.ndim))
                steps[axis] = int(positions[neighbour] - positions.flat[0])
            packed = steps[axis] * shape[axis]
        return steps if dim is None else steps[axis_of(dim, self.ndim)]

    def storage_offset(self) -> int:
        positions = self._positions()
        return 0 if positions is None else int(positions.flat[0])

    def is_contiguous(self) -> bool:
        if self._positions() is None:
            return True
        axes = zip(self.shape, self.stride(), self.strides, strict=True)
        return all(extent == 1 or step * self.itemsize == packed for extent, step, packed in axes)

    def data_ptr(self) -> int:
        """No address, but a number that is equal for tensors that start at the same memory."""
        owner = self._view.root if self._view and self._view.follows_root() else self
        return (id(owner._state or owner) << 48) + self.storage_offset() * self.itemsize

    _data_ptr = data_ptr

    def is_pinned(self) -> bool:
        return False

    def is_shared(self) -> bool:
        """With another process."""
        return False

    def flush_from_cache(self) -> None:
        """Reading a tensor always gives its latest contents."""

    def data_sync(self, need_wait: bool = True) -> None:
        """As for `flush_from_cache`, there is nothing to do."""

    def set_const_arg(self, const_arg: bool = True) -> Any:
        """The compiler decides for itself which arguments are constants."""
        self.const_arg = checks.flag("const_arg", const_arg)
        return self

    def set_init_flag(self, value: bool) -> None:
        self.init_flag = checks.flag("value", value)

    def is_init(self) -> bool:
        return self.init_flag

    def requires_grad_(self, requires_grad: bool = True) -> None:
        self.requires_grad = checks.flag("requires_grad", requires_grad)
