"""Whether compiling a pending graph would repay its cost.

Kernels round differently from NumPy. So this goes by counts and sizes, never by a clock, and equal
runs give equal bits. The nanoseconds are rough, and only their ratios matter.
"""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Kind, Node, Op, TensorType, Value
from gradloom.compiler.ops.cost import flops

WORTH_RECORDING_NS = 4_000
"""NumPy is left to run a cheaper op at once."""

_CALL_NS = 1_500
_ELEMENT_NS = {Kind.VIEW: 0, Kind.ELEMENTWISE: 0.5, Kind.JOIN: 0.5, Kind.REDUCTION: 1.5}
_OTHER_ELEMENT_NS, _PYTHON_ELEMENT_NS, _FLOP_NS = 6, 80, 0.03
_HALF_SLOWDOWN = 8
"""NumPy has no arithmetic for float16, and converts each element."""

_KERNEL_SHARE, _RUN_NS, _BUFFER_NS = 0.3, 30_000, 2_000
_COMPILE_NS, _COMPILE_STEP_NS, _COMPILE_PRODUCT_NS = 30e6, 1e6, 60e6

_CREDIT_NS = 3e9
"""How much compiling may be done in advance of the savings that pay for it."""
_LEAST_SAVING_NS = 100_000
_RUNS_PER_RETURN = 100
"""How many more runs are expected of a graph for each time in a row that it soon came back."""
_MOST_NEW_BETWEEN, _SHORT_PERIOD = 3, 4


def numpy_ns(
    op: Op, operands: Sequence[TensorType], results: Sequence[TensorType], elements: int
) -> float:
    each = _ELEMENT_NS.get(op.op_kind, _OTHER_ELEMENT_NS)
    if isinstance(op, ops.Erf | ops.Erfc):
        each = _PYTHON_ELEMENT_NS
    elif op.op_kind is Kind.ELEMENTWISE:
        each *= 1 + op.element_cost // 5
        each *= _HALF_SLOWDOWN if results[0].dtype is DType.F16 else 1
    if op.op_kind is not Kind.PRODUCT:
        return _CALL_NS + each * elements
    node = Node(op, list(map(Value, operands)), list(map(Value, results)))
    return _CALL_NS + each * elements + _FLOP_NS * flops(node)


def saving_ns(numpy_ns: float, buffers: int) -> float:
    """By one run of a compiled graph that takes and gives so many tensors."""
    return numpy_ns * (1 - _KERNEL_SHARE) - _RUN_NS - _BUFFER_NS * buffers


def compile_ns(used: Sequence[Op]) -> float:
    products = sum(op.op_kind is Kind.PRODUCT for op in used)
    return _COMPILE_NS + _COMPILE_STEP_NS * len(used) + _COMPILE_PRODUCT_NS * products


class Account:
    """Of one graph that has not been compiled."""

    def __init__(self, saving: float, cost: float) -> None:
        self.saving, self.cost = saving, cost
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
        if account.saving * account.runs >= account.cost:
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
        if account.runs:
            is_prompt = self._graphs_met - account.graphs_met <= _MOST_NEW_BETWEEN
            account.streak = account.streak + 1 if is_prompt else 0
        else:
            account.first_request, self._graphs_met = self._requests, self._graphs_met + 1
        account.runs, account.graphs_met = account.runs + 1, self._graphs_met

    def earn(self, account: Account) -> None:
        """A compiled graph has run."""
        self._credit = min(self._credit + account.saving, _CREDIT_NS)
