"""Which layouts a call's executable takes its inputs in. An input in another has to be copied."""

from collections.abc import Sequence

from gradloom.compiler.ir import Graph, Layout
from gradloom.compiler.ir.types import row_major
from gradloom.runtime.state.device_array import DeviceArray, Stored, on_host
from gradloom.runtime.system import memory, recycling
from gradloom.runtime.system.job import current_job

Layouts = tuple[tuple[int, Layout], ...]
"""The number and the layout of each input that is not row-major."""

_BYTES_PER_COMPILATION = 1 << 30
"""Transposing so much takes about as long as compiling a network."""


def layouts_of(inputs: Sequence[Stored]) -> Layouts:
    """Small inputs are copied whatever their layout, so it is left out. So are complex ones."""
    found: Layouts = ()
    for number, given in enumerate(inputs):
        array = given.host if isinstance(given, DeviceArray) else given
        if array is None:  # A GPU's results are row-major.
            continue
        is_large = array.nbytes >= recycling.LEAST_BYTES
        if is_large and not array.flags.c_contiguous and array.dtype.kind != "c":
            layout = memory.layout_of(array)
            found += ((number, layout),) if layout != row_major(array.ndim) else ()
    return found


def laid_out(graph: Graph, layouts: Layouts) -> Graph:
    if layouts:
        graph = graph.clone()
        inputs = graph.inputs
        for number, layout in layouts:
            inputs[number].layout = layout
    return graph


class LayoutChoice:
    """Those of the first call, until calls in a row have lost a compilation's time to copying."""

    def __init__(self) -> None:
        self.chosen: Layouts = ()
        self._is_made, self._copied = False, 0

    def changes_for(self, inputs: Sequence[Stored]) -> bool:
        given, was_made, self._is_made = layouts_of(inputs), self._is_made, True
        if given == self.chosen:
            self._copied = 0
            return False
        differing = dict(set(given).symmetric_difference(self.chosen))
        self._copied += sum(x.nbytes for x in on_host([inputs[number] for number in differing]))
        # Ranks must lay out what they exchange alike, whatever each of them is given.
        if (was_made and self._copied < _BYTES_PER_COMPILATION) or current_job().size > 1:
            return False
        self.chosen, self._copied = given, 0
        return True
