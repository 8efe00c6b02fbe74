"""A graph with its state, to rewrite, compile and run from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, Graph, TensorType, print_graph
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.parser import load_graph
from gradloom.compiler.ir.printer import param_names
from gradloom.compiler.ir.sizing import ShapePattern, has_symbols, substituted
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.passes.context import Pass
from gradloom.compiler.pipeline import graph_passes, run_passes, verify_after
from gradloom.runtime.devices.interface import Executable
from gradloom.runtime.execution.compilation import compile_graph
from gradloom.runtime.state.state import State
from gradloom.runtime.system.files import write_atomically

DEFAULT_PASSES = tuple(graph_passes())


class Program:
    """It shares its state with the network that it was traced from, and with all that it makes."""

    def __init__(self, graph: Graph, state: Sequence[State] = ()) -> None:
        self.graph, self._state = graph, list(state)

    @staticmethod
    def load(path: str | os.PathLike[str], state: Mapping[str, Any] | None = None) -> Program:
        """Read IR text. `state` gives the value of each state parameter by its name."""
        graph = load_graph(Path(path), locate=True)
        names = param_names(graph)
        wanted = {names[param]: param.type for param in graph.state_params}
        return Program(graph, [State(array) for array in arrays_by_name(wanted, state or {})])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the IR text, which holds no state."""
        write_atomically(Path(path), str(self).encode())

    def state(self) -> dict[str, Array]:
        """Copies of the present values, by their names in the text."""
        names = param_names(self.graph)
        pairs = zip(self.graph.state_params, self._state, strict=True)
        return {names[param]: held.read() for param, held in pairs}

    def after(self, *passes: str | Pass) -> Program:
        """Another program: this one after the passes."""
        graph = run_passes(self.graph, passes, lambda name, graph, _: verify_after(name, graph))
        return Program(graph, self._state)

    def compile(
        self,
        device: str | None = None,
        passes: Sequence[str | Pass] = DEFAULT_PASSES,
        *,
        check: bool = False,
    ) -> Compiled:
        """The device's own passes follow those given. `check` does what `--check` does."""
        return Compiled(
            compile_graph(self.graph, self._state, device=device, passes=passes, check=check)
        )

    def __str__(self) -> str:
        return print_graph(self.graph)


class Compiled:
    def __init__(self, executable: Executable) -> None:
        self._executable = executable

    def __call__(self, *inputs: Any) -> list[Array]:
        """Update the state, and give the results."""
        return self._executable.run([np.asarray(x) for x in inputs])

    def __str__(self) -> str:
        return print_graph(self._executable.graph)


def arrays_by_name(wanted: Mapping[str, TensorType], given: Mapping[str, Any]) -> list[Array]:
    """Python numbers and NumPy's default types convert if no value changes but by rounding."""
    if missing := [f"'{name}' ({type})" for name, type in wanted.items() if name not in given]:
        more = f" and {len(missing) - 3} more" * (len(missing) > 3)
        raise OpError(f"there is no value for {', '.join(missing[:3])}{more}")
    arrays = {name: np.asarray(given[name]) for name in wanted}
    sizes = sizes_of(wanted, arrays)
    return [_conforming(name, arrays[name], type, sizes) for name, type in wanted.items()]


def sizes_of(wanted: Mapping[str, TensorType], arrays: Mapping[str, Array]) -> Sizes:
    """What the arrays make of the symbols in their types."""
    symbolic = {name: type for name, type in wanted.items() if has_symbols(type)}
    pattern = ShapePattern(type.shape for type in symbolic.values())
    sizes = pattern.match([arrays[name].shape for name in symbolic])
    if sizes is None:
        found = (f"'{name}' ({x}) is {list(arrays[name].shape)}" for name, x in symbolic.items())
        raise OpError(f"no positive sizes fit these shapes: {', '.join(found)}")
    return sizes


def _conforming(name: str, array: Array, type: TensorType, sizes: Sizes) -> Array:
    kinds = "biufc" if type.dtype.is_complex else "biuf"
    if array.shape == substituted(type.shape, sizes) and kind_of(array) in kinds:
        with np.errstate(all="ignore"):
            converted = array.astype(type.dtype.numpy)
        if type.dtype.is_inexact or np.array_equal(converted, array):
            return converted
    raise OpError(f"'{name}' must be {type}, not {array.dtype}{list(array.shape)}")
