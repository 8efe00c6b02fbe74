"""Activations and operators whose results are quantized."""

from collections.abc import Callable
from typing import Any, ClassVar

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer import activation as activations
from gradloom.frontends.mindspore.nn.layer.quant import quant_config
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import _QuantCell
from gradloom.frontends.mindspore.ops import function as F


class ActQuant(_QuantCell):
    """Takes `(activation, ema_decay, flags...)`, or `(activation, ema, ema_decay, fake_before,
    quant_config, quant_dtype)` as later releases do, where the range starts at -6 and not at 0.
    """

    def __init__(self, activation: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        if not callable(activation):
            raise bad_type(f"'activation' must be a cell, not {activation!r}")
        later = (
            quant_config.is_configured(args, kwargs)
            or bool({"ema", "fake_before"} & set(kwargs))
            or (bool(args) and isinstance(args[0], bool))
        )
        later_names = "ema", "ema_decay", "fake_before", *quant_config.CONFIGURED
        names = later_names if later else ("ema_decay", *quant_config.FLAGS)
        given = quant_config.by_name(self.cls_name, names, args, kwargs)
        ema, decay = given.pop("ema", not later), given.pop("ema_decay", 0.999)
        self.fake_before = checks.flag("fake_before", given.pop("fake_before", False))
        if self.fake_before:
            self.fake_quant_act_before = quant_config.activation_quantizer(given, decay, ema=ema)
        rectified = type(activation) in (activations.ReLU, activations.ReLU6)
        self.fake_quant_act = quant_config.activation_quantizer(
            given, decay, ema=ema, low=-6 if later else 0, rectified=rectified
        )
        self.act = activation

    def construct(self, x: Tensor) -> Any:
        x = self.fake_quant_act_before(x) if self.fake_before else x
        return self.fake_quant_act(self.act(x))

    def get_origin(self) -> Any:
        return self.act


class ReLUQuant(ActQuant):
    """From 0.x."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(activations.ReLU(), *args, **kwargs)


class ReLU6Quant(ActQuant):
    """From 0.x."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(activations.ReLU6(), *args, **kwargs)


class _BothSides(_QuantCell):
    """Quantizes the activation's input too. In 0.x these made the activation themselves."""

    _kind: ClassVar[type[Cell]]

    def __init__(
        self, activation: Any = None, ema_decay: float = 0.999, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__()
        if not isinstance(activation, self._kind | None):
            raise bad_value(f"'activation' must be nn.{self._kind.__name__}, not {activation!r}")
        given = quant_config.last_arguments(self.cls_name, args, kwargs)
        self.fake_quant_act_before = quant_config.activation_quantizer(given, ema_decay)
        self.fake_quant_act_after = quant_config.activation_quantizer(given, ema_decay)
        self.act = self._kind() if activation is None else activation

    def construct(self, x: Tensor) -> Any:
        return self.fake_quant_act_after(self.act(self.fake_quant_act_before(x)))

    def get_origin(self) -> Cell:
        return self.act


class LeakyReLUQuant(_BothSides):
    _kind = activations.LeakyReLU


class HSwishQuant(_BothSides):
    _kind = activations.HSwish


class HSigmoidQuant(_BothSides):
    _kind = activations.HSigmoid


class _QuantizedResult(_QuantCell):
    """Quantizes what a function gives. Conversion puts one in place of an operator."""

    def __init__(
        self, function: Callable[..., Tensor], ema_decay: float, args: Any, kwargs: Any
    ) -> None:
        super().__init__()
        given = quant_config.last_arguments(self.cls_name, args, kwargs)
        self.subcell = function
        self.fake_quant_act = quant_config.activation_quantizer(given, ema_decay)

    def construct(self, *operands: Any, **options: Any) -> Any:
        result = self.subcell(*operands, **options)
        # A converted operator may also be used on indices, which have no grid.
        return self.fake_quant_act(result) if result._type.dtype.is_float else result


class TensorAddQuant(_QuantizedResult):
    def __init__(self, ema_decay: float = 0.999, *args: Any, **kwargs: Any) -> None:
        super().__init__(F.add, ema_decay, args, kwargs)


class MulQuant(_QuantizedResult):
    def __init__(self, ema_decay: float = 0.999, *args: Any, **kwargs: Any) -> None:
        super().__init__(F.mul, ema_decay, args, kwargs)


publish(globals())
