"""Tells a wrong result from one that rounding explains.

No fixed tolerance can. A last bit that tips a ReLU or a quantizer moves a gradient by far more than
a slightly wrong rule would in a smooth graph. So the step is run with its rounding errors
exaggerated, and each result may differ by a few times as much as that moves it.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import difference
from gradloom.compiler.checking.replay import RecordedStep, Replay
from gradloom.compiler.ir import Array, DType, Graph, Kind, Node, OpTable, TensorType
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.elementwise import Transcendental
from gradloom.compiler.ops.normalization import Normalization

may_round = OpTable(lambda op: False)
"""Whether a right kernel may differ from the reference in its last bits."""
may_round.on(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.Sqrt, Transcendental)(lambda op: True)
may_round.on(Kind.PRODUCT, ops.ReduceSum, ops.SumPool, Normalization)(lambda op: True)
may_round.on(ops.Attending)(lambda op: True)
may_round.exempt(*(kind for kind in Kind if kind not in (Kind.ELEMENTWISE, Kind.PRODUCT)))
may_round.exempt(ops.Comparison, ops.Select, ops.Maximum, ops.Minimum, ops.Clamp, ops.Relu)
may_round.exempt(ops.And, ops.Or, ops.Xor, ops.Not, ops.ShiftRight, ops.FloorDiv, ops.Cast)
may_round.exempt(ops.Neg, ops.Abs, ops.Floor, ops.Round, ops.Rem, ops.StopGradient)

_NOISE = {DType.F16: 2e-3, DType.BF16: 1.6e-2, DType.F32: 4e-6, DType.F64: 1e-12}
_MARGIN = 4
_SEEDS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)


def disagreement(
    found: Sequence[Array], expected: Sequence[Array], graph: Graph, step: RecordedStep
) -> tuple[int, str] | None:
    """The first array that is wrong, and how. `expected` is the graph's outcome for the step."""
    slack = [0.0] * len(expected)
    wrong = _faults(found, expected, slack)
    for seed in _SEEDS:
        if not wrong:
            return None
        shaken = _Shaken(step, seed).outcome(graph)
        slack = list(map(max, slack, (_MARGIN * x for x in map(_distance, shaken, expected))))
        wrong = _faults(found, expected, slack)
    return wrong[0] if wrong else None


def _faults(
    found: Sequence[Array], expected: Sequence[Array], slack: Sequence[float]
) -> list[tuple[int, str]]:
    faults = enumerate(difference(*pair) for pair in zip(found, expected, strict=True))
    return [
        (number, fault)
        for number, fault in faults
        if fault
        and not (slack[number] and _distance(found[number], expected[number]) <= slack[number])
    ]


def _distance(first: Array, second: Array) -> float:
    if TensorType.of(first) != TensorType.of(second):
        return np.inf
    same = (first == second) | ((first != first) & (second != second))
    wide = first.astype(complex if kind_of(first) == "c" else float)
    with np.errstate(invalid="ignore"):
        gaps = np.where(same, 0, np.abs(wide - second))
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))


class _Shaken(Replay):
    def __init__(self, step: RecordedStep, seed: int) -> None:
        super().__init__(step)
        self._seed = np.uint64(seed)

    def compute(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        results = super().compute(node, inputs)
        if not may_round(node.op):
            return results
        return [self._shaken(x) if kind_of(x) == "f" else x for x in results]

    def _shaken(self, array: Array) -> Array:
        """The noise is a hash of the value, so that equal values stay equal. Counts stay whole."""
        bits = np.atleast_1d(array).view(f"u{array.itemsize}").astype(np.uint64)
        unit = (bits * self._seed >> np.uint64(40)).astype(np.float32) / 2**23 - 1
        with np.errstate(all="ignore"):
            noisy = array + array * (unit.reshape(array.shape) * _NOISE[DType.of(array.dtype)])
        return np.where(array == np.floor(array), array, noisy).astype(array.dtype)
