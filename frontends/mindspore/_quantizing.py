"""The cells behind `gradloom.frontends.quantize` and `to_int8`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gradloom.frontends.common.compiled.variant import Variant
from gradloom.frontends.common.script.location import bad_type, bad_usage
from gradloom.frontends.common.training import quantizing
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.runtime import State


@contextmanager
def _for_inference(network: Cell) -> Iterator[None]:
    modes = [(cell, cell.training) for _, cell in network.cells_and_names() if cell.training]
    for cell, _ in modes:
        cell.training = False
    try:
        yield
    finally:
        for cell, training in modes:
            cell.training = training


def _traced(network: Any, inputs: tuple[Any, ...]) -> Variant:
    if not isinstance(network, Cell):
        raise bad_type(f"expected a Cell or a CNTK Function, not {type(network).__name__}")
    with _for_inference(network):
        return network._variant(inputs, {})[0]


class Quantized(Cell):
    """Shares the network's parameters, and adds a range for each layer's input."""

    def __init__(self, network: Cell, inputs: tuple[Any, ...], bits: int) -> None:
        super().__init__(auto_prefix=False)
        quantizing.require_bits(bits)
        variant = _traced(network, inputs)
        self.network, self.bits, self.training = network, bits, network.training
        found = quantizing.survey(variant.graph, variant.states, self._names())
        self.report, self._calibrating = found.report, False
        owner = {parameter._state: parameter for parameter in network.get_parameters()}
        triples = [(gamma, *moving) for gamma, moving in found.statistics.items()]
        vars(self)["_norms"] = [
            [owner[x] for x in triple] for triple in triples if owner.keys() >= set(triple)
        ]
        for name in (
            f"{layer}.input_{end}" for layer in self.report.quantized for end in ("min", "max")
        ):
            self.insert_param_to_cell(name, Parameter(np.zeros(1, np.float32), name, False))
        self._calibrate(inputs)

    def _calibrate(self, inputs: tuple[Any, ...]) -> None:
        self._calibrating = True
        try:
            with _for_inference(self):
                self(*inputs)
        finally:
            self._calibrating = False

    def _names(self) -> dict[State, str]:
        return {parameter._state: path for path, parameter in self.network.parameters_and_names()}

    def construct(self, *inputs: Any) -> Any:
        ranges = {
            name: (
                getattr(self, f"{name}.input_min")._state,
                getattr(self, f"{name}.input_max")._state,
            )
            for name in self.report.quantized
        }
        statistics = {gamma._state: (mean._state, var._state) for gamma, mean, var in self._norms}
        share = 1.0 if self._calibrating else quantizing.BATCH_SHARE * self.training
        return quantizing.with_quantizers(
            lambda: self.network(*inputs), self._names(), ranges, statistics, self.bits, share
        )


class Int8(Cell):
    """Follows the quantized network's parameters as they are when it is called."""

    def __init__(self, network: Cell, inputs: tuple[Any, ...]) -> None:
        super().__init__(auto_prefix=False)
        _traced(network, inputs)
        self.network = network
        self.report = quantizing.int8_report(_traced(self, inputs).graph)

    def construct(self, *inputs: Any) -> Any:
        if self.training:
            raise bad_usage("an int8 network cannot be trained; train the one it was made from")
        with _for_inference(self.network):
            return quantizing.with_integers(lambda: self.network(*inputs))


quantize, to_int8 = Quantized, Int8
