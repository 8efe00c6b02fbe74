"""Summing gradients over ranks in a few bits each, with the rounding error carried forward.

A column is a run along a gradient's last axis, and is rounded to levels of its own. Columns of one
length form a sheet, which is cut into a stripe for each rank. A large gradient has a sheet alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import Array, DType, Host, Node, Shape, TensorType, register_op
from gradloom.compiler.ops.collectives import AllGather, AllToAll, Collective
from gradloom.compiler.ops.type_rules import common_dtype, require

PACKED_BITS = (1, 2, 4, 8)
DEVIATIONS = 4
"""Above one bit, the levels span this many root mean squares on each side of zero."""
_SHORT = 16
"""Columns shorter than this lie side by side, so that vectors run across them."""
_LARGE = 1 << 13
"""Elements. Reading such a gradient through a join costs more than kernels of its own do."""


@dataclass(frozen=True)
class Sheet:
    members: tuple[int, ...]
    """Which gradients it holds."""
    counts: tuple[int, ...]
    """Each one's number of columns."""
    length: int
    ranks: int

    @property
    def is_short(self) -> bool:
        return self.length < _SHORT

    @property
    def width(self) -> int:
        """Columns in a stripe. Columns of zeros fill up the last ones."""
        return -(-sum(self.counts) // self.ranks)

    @property
    def axis(self) -> int:
        """The axis of `striped` along which a column runs."""
        return 1 if self.is_short else 2

    def striped(self, stripes: int) -> Shape:
        plane = (self.length, self.width) if self.is_short else (self.width, self.length)
        return (stripes, *plane)


@register_op("reduce_quantized")
class ReduceQuantized(Collective):
    """Marks a bucket of gradients, to be summed over the ranks at `bits` bits an element.

    Each rank rounds its gradients plus its carried error, and sends each stripe to its owner. The
    owner rounds the sum plus an error of its own, and sends that to all. The first `count` operands
    are the gradients, and the rest the errors, of `error_types`. The results are the sums and the
    new errors. The quantize-allreduce pass expands it.
    """

    count: int = 1
    bits: int = 1

    def sheets(self, shapes: Sequence[Shape]) -> list[Sheet]:
        groups: dict[tuple[int, int | None], dict[int, int]] = {}
        for number, shape in enumerate(shapes):
            length = shape[-1] if shape else 1
            alone = number if math.prod(shape) >= _LARGE else None
            groups.setdefault((length, alone), {})[number] = math.prod(shape[:-1])
        return [
            Sheet(tuple(counts), tuple(counts.values()), length, self.ranks)
            for (length, _), counts in groups.items()
        ]

    def error_types(self, grads: Sequence[TensorType]) -> list[TensorType]:
        """For each sheet, the error in what this rank sends, then that in the sum which it owns."""
        sheets = self.sheets([grad.shape for grad in grads])
        return [
            grads[0].with_shape(sheet.striped(stripes))
            for sheet in sheets
            for stripes in (self.ranks, 1)
        ]

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        require(self.bits in PACKED_BITS, f"the number of bits must be one of {PACKED_BITS}")
        require(0 < self.count <= len(inputs), f"needs {self.count} gradients, and at least one")
        if common_dtype(*inputs) not in (DType.F32, DType.F64):
            raise OpTypeError("needs f32 or f64 operands")
        require(all(type.size for type in inputs), "an operand is empty")
        errors = self.error_types(inputs[: self.count])
        shown = ", ".join(map(str, errors))
        require(list(inputs[self.count :]) == errors, f"the carried errors must be {shown}")
        return inputs

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        def exchange(op: type[Collective], operand: Array) -> Array:
            sending = Node(op(**self.group), (), (), (), node.location)
            return host.communicator.exchange(sending, operand)

        if self.ranks == 1:
            return list(inputs)
        sums, carried, errors = list(inputs[: self.count]), iter(inputs[self.count :]), []
        for sheet in self.sheets([grad.shape for grad in sums]):
            grads = [sums[number] for number in sheet.members]
            own = _striped(sheet, grads) + next(carried)
            sent = self._rounded(own, sheet.axis)
            total = exchange(AllToAll, sent).sum(0, keepdims=True) + next(carried)
            shared = self._rounded(total, sheet.axis)
            errors += [own - sent, total - shared]
            parts = _unstriped(sheet, exchange(AllGather, shared), [x.shape for x in grads])
            for number, part in zip(sheet.members, parts, strict=True):
                sums[number] = part
        return [*sums, *errors]

    def _rounded(self, x: Array, axis: int) -> Array:
        if self.bits == 1:
            high = x >= 0
            low_mean, high_mean = (
                (x * side).sum(axis, keepdims=True) / np.maximum(side.sum(axis, keepdims=True), 1)
                for side in (~high, high)
            )
            return np.asarray(np.where(high, high_mean, low_mean), x.dtype)
        top = 2**self.bits - 1
        radius = DEVIATIONS * np.sqrt((x * x).mean(axis, keepdims=True))
        step = radius * (2 / top)
        codes = np.clip(np.floor((x + radius) / np.where(step > 0, step, 1)), 0, top)
        return np.asarray((codes + 0.5) * step - radius, x.dtype)


def _striped(sheet: Sheet, grads: Sequence[Array]) -> Array:
    rows = [(x.T.reshape(sheet.length, -1).T if sheet.is_short else x) for x in grads]
    columns = np.concatenate([x.reshape(-1, sheet.length) for x in rows])
    filled = np.pad(columns, [(0, sheet.ranks * sheet.width - len(columns)), (0, 0)])
    stripes = filled.reshape(sheet.ranks, sheet.width, sheet.length)
    return stripes.swapaxes(1, 2) if sheet.is_short else stripes


def _unstriped(sheet: Sheet, stripes: Array, shapes: Sequence[Shape]) -> list[Array]:
    columns = (stripes.swapaxes(1, 2) if sheet.is_short else stripes).reshape(-1, sheet.length)
    parts = np.split(columns, np.cumsum(sheet.counts))
    return [
        part.T.reshape(shape[::-1]).T if sheet.is_short else part.reshape(shape)
        for part, shape in zip(parts, shapes, strict=False)
    ]
