"""What earlier traces of a function have seen change, which the next one can take as data."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from gradloom.compiler.ir import Location
from gradloom.frontends.common.tracing.axis_history import AxisHistory
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.provisional import Turnover
from gradloom.frontends.common.tracing.trace import Strategy
from gradloom.frontends.common.tracing.varying import is_number
from gradloom.frontends.common.watching.guards import Snapshot
from gradloom.frontends.common.watching.snapshots import Bytes, Entry

_MOST_REMEMBERED = 10_000


class History:
    """It holds ids and no objects. An id that is used again costs only an input more."""

    def __init__(self) -> None:
        self.strategy = Strategy.PLAIN
        self.varying: set[Hashable] = set()
        """Variables, places among the arguments' numbers, tensors and arrays."""
        self.pinned: set[Hashable] = set()
        """The numbers among them whose values Python needs."""
        self.axes = AxisHistory()
        self.turnover = Turnover()
        self.host_rules: dict[Hashable, Any] = {}
        self._constants: dict[Hashable, bytes | None] = {}
        """The scalars of earlier traces, by where they stood. None for one that has differed."""

    def learn(self, broken: list[Snapshot]) -> None:
        if len(self.varying) > _MOST_REMEMBERED:
            self.varying.clear()
        for snapshot in broken:
            if isinstance(snapshot, Bytes):
                self.varying.add(id(snapshot.item))
            elif isinstance(snapshot, Entry) and snapshot.key == "_value":
                self.varying.add(id(snapshot.owner))
            elif isinstance(snapshot, Entry) and could_be_data(snapshot):
                self.varying.add(snapshot.identity)

    def lifter(
        self, signature: Hashable, *, scalars: bool, tensors: bool
    ) -> Callable[[Known, Location | None], bool]:
        """For one trace: says which constants are to be inputs, so that graphs come out equal.

        Only the scalars that differ are, since passes simplify around the others.
        """
        seen = Counter[Hashable]()
        if len(self._constants) > _MOST_REMEMBERED * 10:
            self._constants.clear()

        def lifts(known: Known, place: Location | None) -> bool:
            if known.type.size != 1:
                return tensors and known.type.size > 1
            seen[place, known.type] += 1
            key, data = (
                (signature, place, known.type, seen[place, known.type]),
                known.array.tobytes(),
            )
            differs = scalars and self._constants.get(key, data) != data
            self._constants[key] = None if differs else data
            return differs

        return lifts


def could_be_data(snapshot: Snapshot) -> bool:
    """Whether a number has changed to a number, or a tensor to a tensor."""
    if not isinstance(snapshot, Entry):
        return isinstance(snapshot, Bytes)
    pair = snapshot.old, snapshot.get()
    return snapshot.key == "_value" or all(map(is_number, pair)) or all(map(is_plain_tensor, pair))
