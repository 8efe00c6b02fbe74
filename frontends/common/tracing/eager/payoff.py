"""Whether compiling a pending graph would repay its cost.

Kernels round differently from NumPy. So this goes by counts and sizes, never by a clock, and equal
runs give equal bits. The nanoseconds are rough, and only their ratios matter.
"""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Kind, Node, Op, TensorType, Value
from gradloom.compiler.ops.cost import flops
from gradloom.compiler.ops.elementwise import Transcendental

WORTH_RECORDING_NS = 4_000
"""NumPy is left to run a cheaper op at once."""
WORTH_RECORDING_ONCE_NS = 200_000
"""The same for an op with new types, whose graph will be new too, and so cost more to run."""
WORTH_RESIZING_NS = 300_000
"""A run that saves less would not pay for telling an executable of new sizes."""
SYMBOLIC_COST = 2
"""How much longer a graph with symbols takes to compile."""

_CALL_NS = 1_500
_ELEMENT_NS = {Kind.VIEW: 0, Kind.ELEMENTWISE: 0.5, Kind.JOIN: 0.5, Kind.REDUCTION: 1.5}
_FUNCTION_ELEMENT_NS, _OTHER_ELEMENT_NS, _PYTHON_ELEMENT_NS, _FLOP_NS = 1.5, 6, 80, 0.03

_KERNEL_SHARE, _LANE_NS, _RUN_NS, _BUFFER_NS = 0.3, 5, 30_000, 2_000
_COMPILE_NS, _COMPILE_STEP_NS, _COMPILE_PRODUCT_NS = 20e6, 1e6, 100e6

_CREDIT_NS = 3e9
"""How much compiling may be done in advance of the savings that pay for it."""
_LEAST_SAVING_NS = 100_000
_RUNS_PER_RETURN = 100
"""How many more runs are expected of a graph for each time in a row that it soon came back."""
_MOST_NEW_BETWEEN, _SHORT_PERIOD = 3, 4


def numpy_ns(op: Op, operands: Sequence[TensorType], results: Sequence[TensorType]) -> float:
    elements = max([type.size for type in (*operands, *results)])
    moving = _CALL_NS + elements * _element_ns(op, operands[0].dtype)
    if op.op_kind is not Kind.PRODUCT:
        return moving
    return moving + _FLOP_NS * flops(Node(op, [*map(Value, operands)], [*map(Value, results)]))


def _element_ns(op: Op, dtype: DType) -> float:
    if isinstance(op, ops.Erf | ops.Erfc):
        return _PYTHON_ELEMENT_NS
    saturates = isinstance(op, ops.Cast) and dtype.is_float and op.to.is_integer
    is_half = op.op_kind is Kind.ELEMENTWISE and dtype.is_narrow_float
    if saturates or is_half or isinstance(op, ops.Sigmoid):
        return _OTHER_ELEMENT_NS
    if op.op_kind is Kind.ELEMENTWISE and op.element_cost >= Transcendental.element_cost:
        return _FUNCTION_ELEMENT_NS
    return _ELEMENT_NS.get(op.op_kind, _OTHER_ELEMENT_NS)


def kernel_ns(op: Op, result: TensorType, numpy_ns: float) -> float:
    """Kernels compute some functions one lane at a time, where NumPy has vectors."""
    is_wide = result.dtype is DType.F64 and isinstance(op, Transcendental)
    if is_wide or isinstance(op, ops.Pow | ops.Rem | ops.Sin | ops.Cos | ops.FloorDiv):
        return _LANE_NS * result.size
    return fused_ns(numpy_ns)


def fused_ns(numpy_ns: float) -> float:
    return _KERNEL_SHARE * numpy_ns


def saving_ns(by_steps: float, buffers: int, copied_elements: int) -> float:
    """By one run of a compiled graph that takes and gives so many tensors."""
    return by_steps - _RUN_NS - _BUFFER_NS * buffers - _ELEMENT_NS[Kind.JOIN] * copied_elements


def compile_ns(used: Sequence[Op]) -> float:
    products = sum(op.op_kind is Kind.PRODUCT for op in used)
    return _COMPILE_NS + _COMPILE_STEP_NS * len(used) + _COMPILE_PRODUCT_NS * products


class Account:
    """Of one graph that has not been compiled."""

    def __init__(self, saving: float, cost: float) -> None:
        self.saving, self.cost = saving, cost
        self.forgone = 0.0
        self.runs = self.streak = 0
        self.first_request = self.graphs_met = 0
        """The budget's counts when it first ran, and when it last did."""


class Budget:
    """A graph is compiled once that would have paid. One that a loop repeats is on credit."""

    def __init__(self) -> None:
        self._credit, self._graphs_met, self._requests = _CREDIT_NS, 0, 0

    def grants(self, account: Account) -> bool:
        """Asked each time that the graph is to run."""
        self._count(account)
        if account.forgone >= account.cost:
            return True
        if account.saving < _LEAST_SAVING_NS or not account.streak:
            return False
        # The graphs that take turns share what is left of the run.
        period = (self._requests - account.first_request) / (account.runs - 1)
        runs = _RUNS_PER_RETURN * account.streak * min(_SHORT_PERIOD / period, 1)
        if min(account.saving * runs, self._credit) < account.cost:
            return False
        self._credit -= account.cost
        return True

    def _count(self, account: Account) -> None:
        self._requests += 1
        account.forgone += account.saving
        if account.runs:
            is_prompt = self._graphs_met - account.graphs_met <= _MOST_NEW_BETWEEN
            account.streak = account.streak + 1 if is_prompt else 0
        else:
            account.first_request, self._graphs_met = self._requests, self._graphs_met + 1
        account.runs, account.graphs_met = account.runs + 1, self._graphs_met

    def earn(self, account: Account) -> None:
        """A compiled graph has run."""
        self._credit = min(self._credit + account.saving, _CREDIT_NS)
