"""Picks the fastest of several ways to do one thing, by timing them when it is first done.

They round differently, so the choice is kept on disk: a second run then gives the same bits.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

from gradloom.runtime.devices.cuda.driver import Gpu
from gradloom.runtime.system import resources
from gradloom.runtime.system.cache import DiskCache

Enqueue = Callable[[], None]
Options = Mapping[str, Callable[[], Enqueue | None]]
"""By name, the likeliest first. Each prepares a call that may be repeated, or refuses."""

_MOST_TIMED, _ROUNDS, _MOST_REPEATS = 7, 3, 16
_SHORTEST_TRIAL = 5e-4
_HOPELESS, _NOISE = 3, 1.02
"""Times as long as the best."""


def one_by_one(calls: Sequence[Enqueue]) -> None:
    for call in calls:
        call()


def seconds_of(gpu: Gpu, calls: Sequence[Enqueue]) -> float:
    start, end = gpu.new_event(timed=True), gpu.new_event(timed=True)
    start.record(gpu.stream)
    one_by_one(calls)
    end.record(gpu.stream)
    return gpu.seconds_between(start, end)


def race(gpu: Gpu, calls: Mapping[str, Enqueue]) -> dict[str, float]:
    """Each call's least time. They take turns, so that another user of the GPU slows all alike."""
    for call in calls.values():
        call()  # It may load code, or make choices of its own.
    times = {name: seconds_of(gpu, [call]) for name, call in calls.items()}
    least = min(times.values())
    # Captured, as they will run, and repeated: the host's share of one short call is most of it.
    repeats = min(math.ceil(_SHORTEST_TRIAL / max(least, 1e-9)), _MOST_REPEATS)
    replays = {
        name: gpu.capture(partial(one_by_one, [call] * repeats))
        for name, call in calls.items()
        if times[name] < _HOPELESS * least + _SHORTEST_TRIAL
    }
    for _ in range(_ROUNDS):
        for name, replay in replays.items():
            times[name] = min(times[name], seconds_of(gpu, [replay]) / repeats)
    return times


def _disk() -> DiskCache:
    return DiskCache(resources.cache_folder())


class Tuner:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._chosen = gpu, dict[str, str]()

    def favourite(self, problem: str, trials: Callable[[], Options]) -> str:
        """The fastest option's name, if any accepts. `problem` is all that speed depends on."""
        key = "t" + hashlib.sha256(f"{self._gpu.name} {problem}".encode()).hexdigest()[:40]
        if key not in self._chosen:
            self._chosen[key] = self._recall(key) or self._choose(key, trials())
        return self._chosen[key]

    def _recall(self, key: str) -> str:
        return (_disk().get(key) or b"").decode()

    def _choose(self, key: str, options: Options) -> str:
        prepared = ((name, call) for name, prepare in options.items() if (call := prepare()))
        calls = dict(islice(prepared, _MOST_TIMED))
        if len(calls) < 2:
            return next(iter(calls), "")
        times = race(self._gpu, calls)
        fastest = next(name for name in calls if times[name] <= _NOISE * min(times.values()))
        # Another rank may have been quicker to decide, and its choice is what a rerun would find.
        if not (known := self._recall(key)):
            _disk().put(key, fastest.encode())
        return known or fastest


class DeferredCall:
    """A call that is prepared when it is first made, which is never while a stream is captured."""

    def __init__(self, prepare: Callable[[], Enqueue]) -> None:
        self._prepare = prepare
        self._call: Enqueue | None = None

    def settled(self) -> Enqueue:
        if self._call is None:
            self._call = self._prepare()
        return self._call

    def __call__(self) -> None:
        self.settled()()
