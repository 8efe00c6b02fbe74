"""The functions that make learners, with CNTK's signatures."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from gradloom.frontends.cntk.learners import rules
from gradloom.frontends.cntk.learners.learner import Learner
from gradloom.frontends.cntk.learners.rule_learner import Regularization, RuleLearner
from gradloom.frontends.cntk.learners.schedules import (
    IGNORE,
    Schedule,
    for_learner,
    learning_parameter_schedule_per_sample,
    momentum_as_time_constant_schedule,
    whole_number,
)
from gradloom.frontends.common.script.location import bad_type, bad_value, call_explaining

_VARIANCE_MOMENTUM = momentum_as_time_constant_schedule(720000)
_ADADELTA_RATE = learning_parameter_schedule_per_sample(1)
_unit_gain = True


def default_unit_gain_value() -> bool:
    return _unit_gain


def set_default_unit_gain_value(value: bool) -> None:
    """As in CNTK, the learners' own `unit_gain` default stays True."""
    global _unit_gain
    _unit_gain = bool(value)


def _amount(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise bad_type(f"{name} must be a number, not {value!r}")
    if not float(value) >= 0:
        raise bad_value(f"{name} cannot be {value!r}; it must be at least 0")
    return float(value)


@dataclass
class _Options:
    """The arguments that every learner takes after its own, by position or by name."""

    l1_regularization_weight: float = 0.0
    l2_regularization_weight: float = 0.0
    gaussian_noise_injection_std_dev: Any = 0.0
    gradient_clipping_threshold_per_sample: float = math.inf
    gradient_clipping_with_truncation: bool = True
    use_mean_gradient: bool | None = None
    minibatch_size: int | None = None
    epoch_size: int | None = None

    def __post_init__(self) -> None:
        if self.minibatch_size is not None:
            self.minibatch_size = whole_number("minibatch_size", self.minibatch_size)
        elif self.use_mean_gradient:
            self.minibatch_size = IGNORE

    def schedule(self, name: str, given: Any) -> Schedule:
        schedule = for_learner(name, given, self.minibatch_size, self.epoch_size)
        if min(schedule.values) < 0 and name != "lr":
            raise bad_value(f"{name} cannot be negative")
        return schedule

    def learner(self, parameters: Any, lr: Any, rule: rules.Rule) -> Learner:
        rate = self.schedule("lr", lr)
        if self.use_mean_gradient and rate.minibatch_size == 1:
            rate.minibatch_size = IGNORE
        regularization = Regularization(
            _amount("l1_regularization_weight", self.l1_regularization_weight),
            _amount("l2_regularization_weight", self.l2_regularization_weight),
            # The learner's `epoch_size` does not apply to the noise.
            _Options().schedule(
                "gaussian_noise_injection_std_dev", self.gaussian_noise_injection_std_dev
            ),
            _amount(
                "gradient_clipping_threshold_per_sample",
                self.gradient_clipping_threshold_per_sample,
            ),
            bool(self.gradient_clipping_with_truncation),
        )
        return RuleLearner(parameters, rule, rate, regularization, self.minibatch_size)


def _options(learner: str, args: Any, kwargs: Any) -> _Options:
    options: _Options = call_explaining(learner, _Options, args, kwargs)
    return options


def sgd(parameters: Any, lr: Any, *args: Any, **kwargs: Any) -> Learner:
    return _options("sgd", args, kwargs).learner(parameters, lr, rules.Rule())


def momentum_sgd(
    parameters: Any, lr: Any, momentum: Any, unit_gain: bool = True, *args: Any, **kwargs: Any
) -> Learner:
    options = _options("momentum_sgd", args, kwargs)
    rule = rules.Momentum(options.schedule("momentum", momentum), unit_gain, nesterov=False)
    return options.learner(parameters, lr, rule)


def nesterov(
    parameters: Any, lr: Any, momentum: Any, unit_gain: bool = True, *args: Any, **kwargs: Any
) -> Learner:
    options = _options("nesterov", args, kwargs)
    rule = rules.Momentum(options.schedule("momentum", momentum), unit_gain, nesterov=True)
    return options.learner(parameters, lr, rule)


def adadelta(
    parameters: Any,
    lr: Any = _ADADELTA_RATE,
    rho: float = 0.95,
    epsilon: float = 1e-8,
    *args: Any,
    **kwargs: Any,
) -> Learner:
    rule = rules.AdaDelta(_amount("rho", rho), _amount("epsilon", epsilon))
    return _options("adadelta", args, kwargs).learner(parameters, lr, rule)


def adagrad(
    parameters: Any, lr: Any, need_ave_multiplier: bool = True, *args: Any, **kwargs: Any
) -> Learner:
    rule = rules.AdaGrad(need_ave_multiplier)
    return _options("adagrad", args, kwargs).learner(parameters, lr, rule)


def fsadagrad(
    parameters: Any,
    lr: Any,
    momentum: Any,
    unit_gain: bool = True,
    variance_momentum: Any = _VARIANCE_MOMENTUM,
    *args: Any,
    **kwargs: Any,
) -> Learner:
    options = _options("fsadagrad", args, kwargs)
    variance = options.schedule("variance_momentum", variance_momentum)
    rule = rules.FSAdaGrad(options.schedule("momentum", momentum), unit_gain, variance)
    return options.learner(parameters, lr, rule)


def adam(
    parameters: Any,
    lr: Any,
    momentum: Any,
    unit_gain: bool = True,
    variance_momentum: Any = _VARIANCE_MOMENTUM,
    l1_regularization_weight: float = 0.0,
    l2_regularization_weight: float = 0.0,
    gaussian_noise_injection_std_dev: Any = 0.0,
    gradient_clipping_threshold_per_sample: float = math.inf,
    gradient_clipping_with_truncation: bool = True,
    use_mean_gradient: bool | None = None,
    epsilon: float = 1e-8,
    adamax: bool = False,
    minibatch_size: int | None = None,
    epoch_size: int | None = None,
) -> Learner:
    """Spelled out, because two of its own arguments come in among the common ones."""
    options = _Options(
        l1_regularization_weight,
        l2_regularization_weight,
        gaussian_noise_injection_std_dev,
        gradient_clipping_threshold_per_sample,
        gradient_clipping_with_truncation,
        use_mean_gradient,
        minibatch_size,
        epoch_size,
    )
    mean = options.schedule("momentum", momentum)
    variance = options.schedule("variance_momentum", variance_momentum)
    if max(variance.values) > 1:
        raise bad_value("variance_momentum cannot be above 1")
    rule = rules.Adam(mean, unit_gain, variance, _amount("epsilon", epsilon), adamax)
    return options.learner(parameters, lr, rule)


def adam_sgd(
    parameters: Any,
    lr: Any,
    momentum: Any,
    unit_gain: bool = True,
    variance_momentum: Any = _VARIANCE_MOMENTUM,
    low_memory: bool = True,
    *args: Any,
    **kwargs: Any,
) -> Learner:
    """The betas' one name for `fsadagrad` and, without `low_memory`, for `adam`."""
    options = vars(_options("adam_sgd", args, kwargs))
    make = fsadagrad if low_memory else adam
    return make(parameters, lr, momentum, unit_gain, variance_momentum, **options)


def rmsprop(
    parameters: Any,
    lr: Any,
    gamma: float,
    inc: float,
    dec: float,
    max: float,
    min: float,
    need_ave_multiplier: bool = True,
    *args: Any,
    **kwargs: Any,
) -> Learner:
    factors = {"gamma": gamma, "inc": inc, "dec": dec, "max": max, "min": min}
    rule = rules.RMSProp(need_ave_multiplier, *(_amount(*pair) for pair in factors.items()))
    return _options("rmsprop", args, kwargs).learner(parameters, lr, rule)
