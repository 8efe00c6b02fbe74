"""The times of one runner's kernels, for `print_node_timing`."""

from contextlib import AbstractContextManager

from gradloom.runtime.system import profile


class NodeTiming:
    """Nodes are fused, so it is a kernel that has a time. Each is listed under its layer's name."""

    def __init__(self, work: str) -> None:
        self._work, self._profile = work, profile.Profile()

    def collecting(self) -> AbstractContextManager[None]:
        return profile.collecting(self._profile)

    def print(self) -> None:
        """The slowest comes first. The counts then start again."""
        for kernel in sorted(self._profile.kernels, key=lambda x: -x.seconds):
            if kernel.calls:
                mean = f"{self._work} avg {kernel.seconds / kernel.calls:.6f}s"
                print(f"{kernel.scope or '-':30} {mean} ({kernel.calls} calls)  {kernel.title}")
            kernel.counters[:] = 0
