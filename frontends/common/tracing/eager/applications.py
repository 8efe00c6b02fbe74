"""What follows from an op and its operands' types alone, worked out once."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, Kind, Op, TensorType, Value
from gradloom.compiler.ir.builder import checked_types
from gradloom.frontends.common.script.location import script_location
from gradloom.frontends.common.tracing.eager import payoff
from gradloom.frontends.common.tracing.known import shared_type

_MOST_REMEMBERED = 8192
_SEVERAL = tuple, list


class Application:
    """An op on operands of certain types."""

    def __init__(self, op: Op, operands: Sequence[TensorType], power: int = 0) -> None:
        self.op, self.operands, self.power = op, operands, power
        self.results = [shared_type(x.dtype.numpy, x.shape) for x in op.result_types(operands)]
        kind, sizes = op.op_kind, [type.size for type in (*operands, *self.results)]
        self.is_pure = kind.runs_in_a_kernel and not (op.effectful or op.needs_runtime)
        is_real = not any(type.dtype.is_complex for type in (*operands, *self.results))
        self.can_wait = self.is_pure and is_real and kind is not Kind.SOURCE and all(sizes)
        self.numpy_ns = payoff.numpy_ns(op, operands, self.results) if self.can_wait else 0
        self.is_cheap = self.numpy_ns < payoff.WORTH_RECORDING_ONCE_NS
        """Whether to run it at once. That is stricter once it has come again."""

    def evaluate(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """A pure op's NumPy meaning. The caller silences NumPy's warnings."""
        made = self.op.reference(*arrays)
        return list(map(np.asarray, made)) if isinstance(made, _SEVERAL) else (np.asarray(made),)

    def for_passes(self, operands: Sequence[Value]) -> Sequence[Value]:
        if self.power:
            return operands[0], ops.constant(self.power, operands[1].dtype)
        return operands

    @cached_property
    def small_powers(self) -> dict[float, "Application"]:
        """Numbers are inputs of a pending graph, but passes must see these to multiply them out."""
        return {power: Application(self.op, self.operands, power) for power in (2, 3)}

    @cached_property
    def saving_ns(self) -> float:
        """By running in a kernel."""
        if self.power:
            return self.numpy_ns - payoff.fused_ns(self.numpy_ns)
        return self.numpy_ns - payoff.kernel_ns(self.op, self.results[0], self.numpy_ns)

    @cached_property
    def nbytes(self) -> int:
        return sum([type.nbytes for type in self.results])

    @cached_property
    def name(self) -> str:
        """Equal for equal applications, and quick to hash again."""
        return " ".join(map(str, (self.op, self.power, *self.operands)))


class Applications:
    """Those that one thread has lately made."""

    def __init__(self) -> None:
        self._remembered: dict[Hashable, Application] = {}

    def find(self, op: Op, operands: Sequence[Value], ids: tuple[int, ...]) -> Application:
        """Raises the op's complaint, if it has one, with the script's line.

        `ids` are those of the op and of the operands' types, which known values share. An
        application keeps them alive. They are quicker to look up than the op's attributes.
        """
        if found := self._remembered.get(ids) or self._remembered.get((op, type(op), *ids[1:])):
            found.is_cheap = found.numpy_ns < payoff.WORTH_RECORDING_NS
            return found
        try:
            found = Application(op, [value.type for value in operands])
        except OpError:
            checked_types(op, operands, (), script_location())
            raise
        if len(self._remembered) >= _MOST_REMEMBERED:
            self._remembered.clear()
        self._remembered[ids] = self._remembered[op, type(op), *ids[1:]] = found
        return found
