"""How a run's inputs and results reach the kernels: large ones by address, and others by copy."""

from collections.abc import Callable, MutableMapping, Sequence

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.plan.steps import Buffer, Plan
from gradloom.runtime.system import recycling


def movable_buffers(plan: Plan) -> list[Buffer]:
    """Those that a run may put elsewhere than in the arena. No step writes to an input."""
    candidates = dict.fromkeys([*plan.inputs, *plan.results])
    return [
        buffer
        for buffer in candidates
        if buffer.offset is not None
        and not buffer.within
        and (has_symbols(buffer.type) or buffer.type.nbytes >= recycling.LEAST_BYTES)
    ]


class Crossings:
    """Of one binding. Between `enter` and `leave`, `views` shows where each buffer really is."""

    def __init__(
        self,
        plan: Plan,
        views: MutableMapping[Buffer, Array],
        movable: Sequence[Buffer],
        address: Callable[[Buffer], int],
    ) -> None:
        self._views, self._inputs, self._results = views, plan.inputs, plan.results
        self._usual_addresses = {buffer: address(buffer) for buffer in movable}
        self._homes: dict[Buffer, Array] = {}
        """The arena's view of each movable buffer that is large at the present sizes."""
        self._made: list[Buffer] = []
        self._knows_sizes = False

    def forget_sizes(self) -> None:
        self._knows_sizes = False

    def _find_homes(self) -> None:
        homes = ((buffer, self._views[buffer]) for buffer in self._usual_addresses)
        self._homes = {x: home for x, home in homes if home.nbytes >= recycling.LEAST_BYTES}
        inputs = set(self._inputs)
        self._made, self._knows_sizes = [x for x in self._homes if x not in inputs], True

    def enter(self, inputs: Sequence[Array]) -> list[int]:
        """Gives the address of each movable buffer."""
        if not self._knows_sizes:
            self._find_homes()
        if not self._usual_addresses:
            for buffer, array in zip(self._inputs, inputs, strict=True):
                self._views[buffer][...] = array
            return []
        views, homes, addresses = self._views, self._homes, self._usual_addresses.copy()
        recycler = recycling.recycler()
        for buffer, array in zip(self._inputs, inputs, strict=True):
            fits = buffer in homes and _lie_alike(array, homes[buffer])
            if fits and (address := recycler.readable_address(array)):
                views[buffer], addresses[buffer] = array, address
            else:
                views[buffer][...] = array
        for buffer in self._made:
            views[buffer], addresses[buffer] = recycler.like(homes[buffer])
        return list(addresses.values())

    def results(self) -> list[Array]:
        unclaimed, views = set(self._made), self._views
        results = []
        for buffer in self._results:
            results.append(views[buffer] if buffer in unclaimed else _copy(views[buffer]))
            unclaimed.discard(buffer)
        return results

    def leave(self) -> None:
        self._views.update(self._homes)


def _copy(array: Array) -> Array:
    return np.array(array, order="C" if array.nbytes < recycling.LEAST_BYTES else "K")


def _lie_alike(first: Array, second: Array) -> bool:
    if first.strides == second.strides:
        return True
    steps = zip(first.shape, first.strides, second.strides, strict=True)
    return all(extent == 1 or one == other for extent, one, other in steps)
