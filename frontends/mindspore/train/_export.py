"""Writing a network as an ONNX file."""

import copy
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError, notice
from gradloom.compiler.ir import Array
from gradloom.compiler.ir.types import kind_of
from gradloom.frontends.common.compiled.variant import Arguments
from gradloom.frontends.common.script.location import at_script, bad_type, bad_value, unsupported
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.frontends.mindspore._core.placeholders import declared_axes, examples_for
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.runtime import State
from gradloom.runtime.system.files import write_atomically

if TYPE_CHECKING:
    from gradloom.compiler.export import Traced

_SUFFIXES = {"ONNX": ".onnx", "MINDIR": ".mindir", "AIR": ".air", "GEIR": ".geir"}
_SMALL_EXTENT = 3
_QUANT_MODES = (None, "AUTO", "MANUAL", "QUANT", "NONQUANT")


def export(
    net: Cell,
    *inputs: Any,
    file_name: Any,
    file_format: str = "AIR",
    quant_mode: str | None = None,
    mean: float = 127.5,
    std_dev: float = 127.5,
    **options: Any,
) -> None:
    """Write the network, in inference mode, as ONNX whatever the format asked for.

    A `quant_mode` gives the first input the quantizer that `mean` and `std_dev` describe, except
    for 'NONQUANT', and for 'AUTO' on a float network.
    """
    if refused := [name for name, value in options.items() if value is not None]:
        raise unsupported(f"the argument '{refused[0]}' of export")
    if not isinstance(net, Cell):
        raise bad_type(f"export takes a Cell, not {type(net).__name__}")
    if quant_mode not in _QUANT_MODES:
        raise bad_value(f"quant_mode must be one of {_QUANT_MODES[1:]}, not {quant_mode!r}")
    path, ends = _path_for(file_name, file_format), _input_range(mean, std_dev)
    from gradloom.compiler.export import to_onnx

    with _inference_mode(net):
        tracer = _Tracer(net, inputs)
        traced = tracer.example()
        quantized = any(isinstance(node.op, ops.Rounding) for node in traced.graph.walk())
        if quant_mode in ("MANUAL", "QUANT") or (quant_mode == "AUTO" and quantized):
            tracer.quantize_input(*ends)
            traced = tracer.example()
        model = to_onnx(traced, tracer.at_batch, with_symbol=tracer.with_free_batch)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, model.SerializeToString())
    if file_format != "ONNX":
        notice(f"Gradloom writes ONNX in place of {file_format}: the model is in {path}")


def export_quantized(
    network: Cell,
    *inputs: Any,
    file_name: Any,
    mean: float = 127.5,
    std_dev: float = 127.5,
    file_format: str = "AIR",
) -> None:
    """The first input is quantized with the step 1 / `std_dev` and the zero point `mean`."""
    export(
        network,
        *inputs,
        file_name=file_name,
        file_format=file_format,
        quant_mode="QUANT",
        mean=mean,
        std_dev=std_dev,
    )


def _path_for(file_name: Any, file_format: str) -> Path:
    if file_format not in tuple(_SUFFIXES):
        raise bad_value(f"file_format must be one of {tuple(_SUFFIXES)}, not {file_format!r}")
    if not isinstance(file_name, str | os.PathLike):
        raise bad_type(f"file_name must be a string, not {type(file_name).__name__}")
    name = os.fspath(file_name)
    if not os.path.basename(name):
        raise bad_value(f"file_name must name a file, not {name!r}")
    return Path(name.removesuffix(_SUFFIXES[file_format]).removesuffix(".onnx") + ".onnx")


def _input_range(mean: Any, std_dev: Any) -> tuple[float, float]:
    if not isinstance(mean, Real) or not 0 <= float(mean) <= 255:
        raise bad_value(f"mean is a zero point, and must be from 0 to 255, not {mean!r}")
    if not isinstance(std_dev, Real) or not 0 < float(std_dev) < math.inf:
        raise bad_value(f"std_dev must be a positive number, not {std_dev!r}")
    zero = round(float(mean))
    return -zero / float(std_dev), (255 - zero) / float(std_dev)


@contextmanager
def _inference_mode(net: Cell) -> Iterator[None]:
    """Cell by cell, because a script may keep some, such as frozen batch norms, in another mode."""
    modes = [(cell, cell.training, cell.phase) for _, cell in net.cells_and_names()]
    net.set_train(False)
    try:
        yield
    finally:
        for cell, training, phase in modes:
            cell.add_flags(training=training)
            cell.phase = phase


class _Tracer:
    """Traces a network on its example inputs, and on zeros at other batch sizes."""

    def __init__(self, net: Cell, inputs: Sequence[Any]) -> None:
        filled, self._free = examples_for(tuple(inputs))
        leaves, self._structure = trees.flatten(
            filled, lambda x: is_tensor(x) or isinstance(x, np.ndarray)
        )
        self._net, self._examples = net, [np.asarray(leaf) for leaf in leaves]
        if not self._free:
            self._take_declared_axes()
        self._contents: dict[State, Array] = {}
        self._input_range: tuple[float, float] | None = None

    def _take_declared_axes(self) -> None:
        """Those of `set_inputs`. An extent of 1 would broadcast, and so is no example."""
        tree: Any = trees.unflatten(self._structure, self._examples), {}
        self._free = declared_axes(self._net, Arguments(tree, Tensor.from_numpy))
        for number, axis in self._free:
            if (x := self._examples[number]).shape[axis] == 1:
                self._examples[number] = x.repeat(_SMALL_EXTENT, axis)

    def quantize_input(self, low: float, high: float) -> None:
        if not self._examples or kind_of(self._examples[0]) != "f":
            raise bad_type("mean and std_dev describe the first input, which must be floats")
        margin = (high - low) / 255
        if ((self._examples[0] < low - margin) | (self._examples[0] > high + margin)).any():
            clipped = f"mean and std_dev clip the input to [{low:.3g}, {high:.3g}]"
            notice(at_script(f"{clipped}, and the example lies outside that"))
        self._input_range = low, high

    def example(self) -> "Traced":
        first = next((axis for axis in self._free if axis[1] == 0), None)
        return self._trace(self._examples, {x: "batch" if x == first else None for x in self._free})

    def at_batch(self, size: int) -> "Traced":
        return self._trace(self._zeros(size))

    def with_free_batch(self, size: int) -> "Traced":
        return self._trace(self._zeros(size), {(number, 0): "batch" for number in self._batched()})

    def _batched(self) -> list[int]:
        """An input has a batch axis if it is as long as the first input that has any axis."""
        batch = next(x.shape[:1] for x in self._examples if x.ndim)
        return [number for number, x in enumerate(self._examples) if x.shape[:1] == batch]

    def _zeros(self, size: int) -> list[Array]:
        return [
            np.zeros((size, *x.shape[1:]), x.dtype) if number in self._batched() else x
            for number, x in enumerate(self._examples)
        ]

    def _trace(self, arrays: list[Array], free: FreeAxes | None = None) -> "Traced":
        from gradloom.compiler.export import Traced

        tensors = [Tensor.from_numpy(array) for array in arrays]
        # A copy has no traces yet, and keeps these from displacing the network's own.
        variant, inputs = copy.copy(self._net)._variant(
            trees.unflatten(self._structure, tensors), {}, free=free
        )
        if variant.single_use:
            raise UnsupportedError(f"{variant.single_use}, so the network cannot be exported")
        graph = variant.graph
        for state in variant.states:
            if state not in self._contents:
                self._contents[state] = state.read()
        arrays = [*(self._contents[state] for state in variant.states), *inputs[len(tensors) :]]
        bound = dict(zip([*graph.state_params, *graph.inputs[len(tensors) :]], arrays, strict=True))
        traced = Traced(graph, bound)
        traced.require_symbols(self._free, variant.size_guards)
        return traced.with_quantized_input(*self._input_range) if self._input_range else traced
