"""The part of a step in which NCCL reduces buckets. If it can, it becomes one CUDA graph."""

from collections.abc import Sequence

from gradloom.runtime.comm.world import Announcement, world
from gradloom.runtime.devices.cuda.buckets import Links, NcclReducer
from gradloom.runtime.devices.cuda.stretch import Action, GpuStretch, HostOfRun, in_order
from gradloom.runtime.devices.interface import Statistics

_NOT_CAPTURABLE, _CAPTURABLE = 0, 1


class NcclCall(GpuStretch):
    """The start of a bucket, or the wait for one. As a single call, it is never captured alone."""

    def __init__(self, reducer: NcclReducer, statistics: Statistics, *, starts: bool) -> None:
        super().__init__(reducer.gpu, [reducer.start if starts else reducer.wait], statistics)
        self.buckets = [(reducer.node, reducer.type)] if starts else []


def with_exchange(actions: list[Action], links: Links, statistics: Statistics) -> list[Action]:
    """Join the actions from NCCL's first to its last, and the stretches on either side."""
    if not (places := [n for n, x in enumerate(actions) if isinstance(x, NcclCall)]):
        return actions
    start, stop = places[0], places[-1] + 1
    start -= start > 0 and isinstance(actions[start - 1], GpuStretch)
    stop += stop < len(actions) and isinstance(actions[stop], GpuStretch)
    return [*actions[:start], _Exchange(actions[start:stop], links, statistics), *actions[stop:]]


class _Exchange:
    """NCCL would hang, or sum the wrong tensors, if the ranks had gone different ways. So their
    hosts meet first, once for all the buckets.

    NCCL also demands that all ranks launch graphs that they captured together, or else none. Each
    rank compiles and captures at its own steps, so they settle that at the same meeting.
    """

    def __init__(self, parts: Sequence[Action], links: Links, statistics: Statistics) -> None:
        self._links, self._apart = links, in_order(parts)
        buckets = [bucket for x in parts if isinstance(x, NcclCall) for bucket in x.buckets]
        self._announcement = Announcement.of(buckets)
        stretches = [x for x in parts if isinstance(x, GpuStretch)]
        calls = [call for stretch in stretches for call in stretch.calls]
        self._whole = GpuStretch(links.gpu, calls, statistics, is_warm=True)
        self._needs_host = len(stretches) < len(parts)
        self._offer = _NOT_CAPTURABLE
        """Above `_CAPTURABLE`, it numbers the occasion on which the ranks captured it."""

    def __call__(self, run: HostOfRun) -> None:
        if world.announce(self._announcement, self._offer) and self._offer:
            if self._offer == _CAPTURABLE:
                self._links.captures += 1
                self._offer += self._links.captures
            self._whole(run)
        else:
            self._apart(run)
            if not self._offer and not self._needs_host and self._whole.is_worth_capturing:
                self._offer = _CAPTURABLE
