"""Computations that differ only in their extents, and the executables with symbols that they share.

An extent that has differed becomes a symbol, and two that have always been equal share one.
That is a guess, which the type rules refine. A computation is served only if it fits exactly.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array, DType, Graph, TensorType, dims
from gradloom.compiler.ir.assumptions import TraceAssumptions, broken
from gradloom.compiler.ir.sizing import ShapePattern, settled, substituted
from gradloom.frontends.common.tracing.eager import payoff
from gradloom.frontends.common.tracing.eager.computations import Computation, compile_for_host
from gradloom.runtime import Executable

_LEAST_MEMBERS, _REMEMBERED_MEMBERS, _MOST_COMPILATIONS = 3, 16, 4


class Service(NamedTuple):
    executable: Executable
    more_inputs: Sequence[Array] = ()


class _Template:
    def __init__(self, member: Computation, others: Sequence[tuple[int, ...]]) -> None:
        histories = list(zip(member.extents, *others, strict=True))
        varying = dict.fromkeys(history for history in histories if len(set(history)) > 1)
        names = {history: f"n{number}" for number, history in enumerate(varying)}
        extents = tuple(dims.symbol(names[x]) if x in names else x[0] for x in histories)
        with TraceAssumptions({name: history[0] for history, name in names.items()}) as assumed:
            graph = member.graph(extents)
            _relate_reshaped_extents(graph, assumed)
        graph, solution = settled(graph, assumed)
        self._pattern = ShapePattern([substituted(extents, solution.replacements)])
        # Only an input can give a symbol its value, and some may be in the ops alone.
        for name in graph.sizes:
            graph.add_param(TensorType(DType.BOOL, (dims.symbol(name), 0)))
        self._executable, self._names = compile_for_host(graph), list(graph.sizes)
        lowered = self._executable.graph
        self._pinned = {x: size for x, size in graph.sizes.items() if x not in lowered.sizes}
        self._guards = *graph.guards, *lowered.guards

    def serve(self, member: Computation) -> Service | None:
        """None also where the executable would have to compile again."""
        sizes = self._pattern.match([member.extents])
        if (
            sizes is None
            or not self._pinned.items() <= sizes.items()
            or broken(self._guards, sizes)
        ):
            return None
        return Service(self._executable, [np.empty((sizes[x], 0), np.bool_) for x in self._names])


def _relate_reshaped_extents(graph: Graph, assumed: TraceAssumptions) -> None:
    """State each as a quotient, as `-1` would. The solver cannot divide the reshape's own guard."""
    for node in graph.nodes:
        shape = node.op.shape if isinstance(node.op, ops.Reshape) else ()
        for axis, extent in enumerate(shape):
            others = math.prod(shape[:axis] + shape[axis + 1 :])
            quotient = dims.exact_quotient(node.inputs[0].type.size, others)
            if quotient is not None and dims.is_symbolic(difference := extent - quotient):
                assumed.is_zero(difference)


class Family:
    def __init__(self, account: payoff.Account) -> None:
        self._account = payoff.Account(account.saving, payoff.SYMBOLIC_COST * account.cost)
        self._members: deque[tuple[int, ...]] = deque(maxlen=_REMEMBERED_MEMBERS)
        self._templates: list[_Template] = []
        self._compilations = self._repeats = 0

    def note(self, member: Computation) -> int:
        """It is to run. Gives how often in a row it has just done so."""
        members, extents = self._members, member.extents
        self._repeats = self._repeats + 1 if members and members[-1] == extents else 0
        if extents in members:
            members.remove(extents)
        members.append(extents)
        return self._repeats

    def serve(self, member: Computation, saving: float, budget: payoff.Budget) -> Service | None:
        for template in self._templates:
            if service := template.serve(member):
                return service
        if len(self._members) < _LEAST_MEMBERS or self._compilations == _MOST_COMPILATIONS:
            return None
        self._account.saving = saving
        if not budget.grants(self._account):
            return None
        self._account, self._compilations = (
            payoff.Account(0, self._account.cost),
            self._compilations + 1,
        )
        try:
            self._templates.append(_Template(member, list(self._members)))
        except GradloomError:
            # Some rule cannot do with symbols. With numbers, each has already been applied.
            self._compilations = _MOST_COMPILATIONS
            return None
        return self._templates[-1].serve(member)
