"""Where a run's time goes, kernel by kernel. The report is printed when the process ends."""

import atexit
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from gradloom.compiler.ir import Array
from gradloom.compiler.ir.printer import print_sizes
from gradloom.runtime.system import settings
from gradloom.runtime.system.files import write_atomically

_ROWS = 40


@dataclass(frozen=True)
class Peaks:
    flops: float
    bytes: float
    """Both per second, on all threads."""


@dataclass
class KernelTimes:
    """Equal kernels of one graph."""

    title: str
    scope: str
    copies: int
    flops: int
    traffic: int
    counters: Array
    """For each launch, nanoseconds and a count, which native code adds to."""
    sizes: dict[str, int] = field(default_factory=dict)
    """Of a kernel that serves any size, those at which `flops` and `traffic` are counted."""

    @property
    def seconds(self) -> float:
        return float(self.counters[:, 0].sum()) / 1e9

    @property
    def calls(self) -> int:
        return int(self.counters[:, 1].max(initial=0))


@dataclass
class Profile:
    kernels: list[KernelTimes] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time outside kernels, by activity."""
    sent: int = 0
    """Bytes, to other ranks."""
    measure_peaks: Callable[[], Peaks] | None = None
    started: float = field(default_factory=time.perf_counter)
    saved: dict[Path, list[KernelTimes]] = field(default_factory=dict)
    """The kernels of each graph that was dumped, by the file that gets their times."""

    def save(self) -> None:
        for path, kernels in self.saved.items():
            rows = [
                {"kernel": number, "title": x.title, "calls": x.calls, "seconds": x.seconds}
                for number, x in enumerate(kernels)
            ]
            try:
                write_atomically(path, json.dumps(rows, indent=1).encode() + b"\n", durable=False)
            except OSError as error:
                print(f"gradloom: cannot write {path}: {error.strerror}", file=sys.stderr)

    def report(self) -> str:
        elapsed = time.perf_counter() - self.started
        kernels = sorted((k for k in self.kernels if k.calls), key=lambda k: -k.seconds)
        parts = {"kernels": sum(kernel.seconds for kernel in kernels), **self.seconds}
        parts["Python"] = elapsed - sum(parts.values())
        lines = [f"{elapsed:.2f} s since the first compilation"]
        lines += [f"  {name:<16}{s:9.3f} s {s / elapsed:6.1%}" for name, s in parts.items()]
        lines += [f"{self.sent / 1e6:.3f} MB sent to other ranks"] * bool(self.sent)
        if kernels and self.measure_peaks:
            lines += _table(kernels, self.measure_peaks())
        return "\n".join(lines)


def _table(kernels: list[KernelTimes], peaks: Peaks) -> Iterator[str]:
    total = sum(kernel.seconds for kernel in kernels)
    yield f"measured peaks: {peaks.flops / 1e9:.0f} GFLOP/s, {peaks.bytes / 1e9:.0f} GB/s of memory"
    yield " share  total ms  ms a call  copies  GFLOP/s  peak   GB/s  peak  kernel and cell"
    for kernel in kernels[:_ROWS]:
        each = kernel.seconds / kernel.calls
        flops, traffic = kernel.flops / each, kernel.traffic / each
        title = kernel.title + f" (*{print_sizes(kernel.sizes)})" * bool(kernel.sizes)
        yield (
            f"{kernel.seconds / total:6.1%} {kernel.seconds * 1e3:9.2f} {each * 1e3:10.3f}"
            f" {kernel.copies:7} {flops / 1e9:8.0f} {flops / peaks.flops:5.0%}"
            f" {traffic / 1e9:6.0f} {traffic / peaks.bytes:5.0%}  {title}  {kernel.scope}"
        ).rstrip()
    if rest := kernels[_ROWS:]:
        seconds = sum(kernel.seconds for kernel in rest)
        yield f"{seconds / total:6.1%} {seconds * 1e3:9.2f}  in {len(rest)} more kernels"
    if any(kernel.sizes for kernel in kernels[:_ROWS]):
        yield "* Times are of all sizes. Rates take each call to be of these example sizes."


_collecting = ContextVar[Profile | None]("collecting", default=None)


def current() -> Profile | None:
    """The one that is collecting, or else the process's, if one was asked for."""
    return _collecting.get() or (_start() if settings.current_value("profile") else None)


@contextmanager
def collecting(profile: Profile) -> Iterator[None]:
    """The kernels that are compiled meanwhile add their times to it, whenever they run."""
    token = _collecting.set(profile)
    try:
        yield
    finally:
        _collecting.reset(token)


@cache
def _start() -> Profile:
    profile, process = Profile(), os.getpid()

    @atexit.register
    def report() -> None:
        if os.getpid() == process:
            profile.save()
            print(profile.report(), file=sys.stderr)

    return profile


@contextmanager
def activity(name: str) -> Iterator[None]:
    profile, start = current(), time.perf_counter()
    try:
        yield
    finally:
        if profile:
            profile.seconds[name] += time.perf_counter() - start
