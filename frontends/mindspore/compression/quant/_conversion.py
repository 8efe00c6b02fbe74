"""Replaces a network's combined layers and operators with cells that quantize, in place."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import ArgumentTypeError, bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer import activation as plain
from gradloom.frontends.mindspore.nn.layer.basic import Identity
from gradloom.frontends.mindspore.nn.layer.combined import Conv2dBnAct, DenseBnAct
from gradloom.frontends.mindspore.nn.layer.quant import activations, weights
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import _QuantCell
from gradloom.frontends.mindspore.ops.primitive import Primitive

T = TypeVar("T")
_OPERATORS = ("TensorAdd", "Add", "Sub", "Mul", "RealDiv")
_RESULT_LIMIT = 16
"""Where the learned range of a result with no activation starts."""
_AFTER_ONLY = (plain.ReLU, plain.ReLU6, plain.Sigmoid)
_BOTH_SIDES = {
    plain.LeakyReLU: activations.LeakyReLUQuant,
    plain.HSwish: activations.HSwishQuant,
    plain.HSigmoid: activations.HSigmoidQuant,
}


def checked(check: Callable[..., T], name: str, value: Any, *limits: Any) -> T:
    """Conversion reports a wrong type as a ValueError, as MindSpore does."""
    try:
        return check(name, value, *limits)
    except ArgumentTypeError:
        wanted = "True or False" if check is checks.flag else "an integer"
        raise bad_value(f"'{name}' must be {wanted}, not {value!r}") from None


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """For weights and for activations. One value serves both."""
    items = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(items) not in (1, 2):
        raise bad_value(f"'{name}' takes one value, or two (weights, activations), not {value!r}")
    return items[0], items[-1]


def flag_pairs(quant_delay: Any, **flags: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that all releases share, for weights and for activations."""
    pairs: dict[str, list[Any]] = {
        name: [checked(checks.flag, name, x) for x in pair(name, value)]
        for name, value in flags.items()
    }
    delays = pair("quant_delay", quant_delay)
    pairs["quant_delay"] = [checked(checks.whole, "quant_delay", x, 0) for x in delays]
    if pairs["per_channel"][1]:
        raise bad_value(
            "activations cannot be quantized per channel: use per_channel=[True, False]"
        )
    return {k: x[0] for k, x in pairs.items()}, {k: x[1] for k, x in pairs.items()}


@dataclass(frozen=True)
class Conversion:
    for_weights: dict[str, Any]
    """The last arguments of the cells that quantize weights."""
    for_activations: dict[str, Any]
    bn_fold: bool
    freeze_bn: int
    later: bool = False
    """Follow the releases after 1.0."""
    one_convolution: bool = False
    learned: bool = False
    """The quantizers learn their ranges, so it matters where those start."""

    def apply(self, network: Cell) -> Cell:
        if not isinstance(network, Cell):
            raise bad_type(f"'network' must be a Cell, not {type(network).__name__}")
        # Everything that can fail comes first, so that an error leaves the network as it was.
        found = list(network.cells_and_names())
        combined = [
            (path, cell, self._parts(path, cell))
            for path, cell in found[1:]
            if isinstance(cell, Conv2dBnAct | DenseBnAct)
        ]
        for path, layer, parts in combined:
            self._install(path, layer, parts)
        for path, cell in found:
            if not type(cell).__module__.startswith("gradloom."):
                self._wrap_operators(f"{path}." if path else "", cell)
        if not any(isinstance(cell, _QuantCell) for _, cell in network.cells_and_names()):
            notice(
                "nothing was quantized, because the network holds no Conv2dBnAct or DenseBnAct; "
                "gradloom.frontends.quantize takes any network"
            )
        return network

    def _parts(self, path: str, cell: Conv2dBnAct | DenseBnAct) -> dict[str, Cell]:
        """The new children of a combined layer."""
        parts: dict[str, Cell] = {}
        if isinstance(cell, Conv2dBnAct) and not isinstance(cell.conv, _QuantCell):
            norm = cell.batchnorm if cell.has_bn else None
            parts["conv"] = self._fitted(self._convolution(cell.conv, norm), cell.conv, norm)
        if isinstance(cell, DenseBnAct) and not isinstance(cell.dense, _QuantCell):
            parts["dense"] = self._fitted(self._dense(cell.dense), cell.dense, None)
        if cell.has_act and not isinstance(cell.activation, _QuantCell):
            parts["activation"] = self._activation(path, cell.activation)
        elif not cell.has_act and cell.after_fake:
            parts["activation"] = self._quantized(Identity())
        return parts

    def _fitted(self, new: Cell, old: Any, norm: Any) -> Cell:
        if self.learned:
            new.fake_quant_weight._fit(old.weight, norm)
        return new

    def _install(self, path: str, cell: Conv2dBnAct | DenseBnAct, parts: dict[str, Cell]) -> None:
        for name, part in parts.items():
            _take_parameters(part, getattr(cell, name))
            if name == "conv" and cell.has_bn:
                _take_parameters(getattr(part, "batchnorm", part), cell.batchnorm)
                cell._store("batchnorm", None)
                cell.has_bn = False
            _place(cell, name, part, f"{path}.{name}.")
        cell.has_act = cell.activation is not None

    def _convolution(self, conv: Any, norm: Any) -> Cell:
        shape = conv.in_channels, conv.out_channels, conv.kernel_size
        geometry = *shape, conv.stride, conv.pad_mode, conv.padding, conv.dilation, conv.group
        # Zeros, because the weights are replaced and should use up no random numbers.
        options = {"has_bias": conv.has_bias, "weight_init": "zeros", **self.for_weights}
        if norm is None:
            return weights.Conv2dQuant(*geometry, **options)
        # A batch norm's attribute is one minus its argument. 1.0 passed it on as it is.
        options |= {"eps": norm.eps, "momentum": 1 - norm.momentum if self.later else norm.momentum}
        if not self.bn_fold:
            return weights.Conv2dBnWithoutFoldQuant(*geometry, **options)
        if self.one_convolution:
            return weights.Conv2dBnFoldQuantOneConv(*geometry, **options)
        return weights.Conv2dBnFoldQuant(*geometry, **options, freeze_bn=self.freeze_bn)

    def _dense(self, dense: Any) -> Cell:
        shape = dense.in_channels, dense.out_channels
        return weights.DenseQuant(*shape, "zeros", has_bias=dense.has_bias, **self.for_weights)

    def _activation(self, path: str, activation: Any) -> Cell:
        kind, options = type(activation), self.for_activations
        if kind in _AFTER_ONLY:
            return activations.ActQuant(activation, **options)
        if kind not in _BOTH_SIDES:
            known = ", ".join(x.__name__ for x in (*_AFTER_ONLY, *_BOTH_SIDES))
            raise bad_value(f"the {kind.__name__} of '{path}' cannot be quantized; {known} can")
        if self.later:
            return activations.ActQuant(activation, ema=True, fake_before=True, **options)
        return _BOTH_SIDES[kind](activation, **options)

    def _quantized(self, function: Callable[..., Any]) -> Cell:
        cell = activations._QuantizedResult(function, 0.999, (), self.for_activations)
        if self.learned:
            quantizer = cell.fake_quant_act
            quantizer.reset(quantizer.quant_dtype, -_RESULT_LIMIT, _RESULT_LIMIT)
        return cell

    def _wrap_operators(self, prefix: str, cell: Cell) -> None:
        """1.0 names an operator's range after the operator; a second one would collide."""
        wrapped = (*_OPERATORS, "ReduceMean") if self.later else _OPERATORS
        operators = {
            name: item
            for name, item in vars(cell).items()
            if isinstance(item, Primitive) and type(item).__name__ in wrapped and name[0] != "_"
        }
        taken = {*cell._cells, *operators}
        for name, operator in operators.items():
            label = re.sub("(?<=.)(?=[A-Z])", "_", type(operator).__name__).lower()
            label = name if self.later or label in taken else label
            taken.add(label)
            _place(cell, name, self._quantized(operator), f"{prefix}{label}.")


def restart_range(layer: Any, quant_dtype: Any = None) -> None:
    """Fits a quantized layer's learned range to its weights as they now are."""
    norm = layer if isinstance(layer, weights._FoldingConv) else None
    layer.fake_quant_weight._fit(layer.weight, norm, quant_dtype)


def _take_parameters(new: Cell, old: Any) -> None:
    """The very objects, because the script or an optimizer may hold them."""
    for name, parameter in old._params.items() if isinstance(old, Cell) else ():
        setattr(new, name, parameter)


def _place(parent: Cell, name: str, child: Cell, prefix: str) -> None:
    parent._store(name, child.set_train(parent.training))
    child.update_parameters_name(prefix)
