"""The primitives that make one optimizer's step, for scripts that write their own optimizers."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.training import update_rules as rules
from gradloom.frontends.mindspore._api.spellings import expose

_Step = tuple[Value, ...]
_FIRST = "-> result=result[0]"


def _in_type_of(weight: Value, given: Any) -> Any:
    """Scripts keep a rate in a tensor of any float type, often of shape (1,)."""
    if not isinstance(given, Value | float | int) or isinstance(given, bool):
        return given
    value = numeric.as_value(given, numeric.widened(weight).dtype)
    return ops.reshape(value, ()) if value.type.size == 1 and value.shape != weight.shape else value


def _step(updates: int, spellings: str) -> Callable[[Callable[..., _Step]], None]:
    """Expose a rule whose first operands are state. With `indices`, `grad` is those rows."""

    def register(rule: Callable[..., _Step]) -> None:
        flags = {name for name, kind in rule.__annotations__.items() if kind is bool}

        @functools.wraps(rule)
        def meaning(*args: Any, indices: Value | None = None, lazy: bool = True) -> _Step:
            given = dict(zip(inspect.signature(rule).parameters, args, strict=True))
            weight, *_ = held = args[:updates]
            if indices is not None:
                # `EmbeddingLookup` takes an index past its table, so its gradient may hold one.
                places = indexing.positions_of(indices)
                given["grad"] = ops.ScatterAdd(weight.shape[0])(given["grad"], places)
            if any(x.shape != weight.shape for x in (*held, given["grad"])):
                raise bad_value(f"the gradient and the accumulators must be like {weight.type}")
            news = rule(*(x if k in flags else _in_type_of(weight, x) for k, x in given.items()))
            if indices is None or not lazy:
                return news
            touched = ops.along(indexing.occurrences(places, weight.shape[0]) > 0, 0, weight.rank)
            pairs = zip(news, held, strict=True)
            return tuple(ops.select(touched, new, ops.cast(old, new.dtype)) for new, old in pairs)

        own = inspect.signature(meaning, follow_wrapped=False).parameters
        parameters = [*inspect.signature(rule).parameters.values(), own["indices"], own["lazy"]]
        vars(meaning)["__signature__"] = inspect.Signature(list(map(_as_operand, parameters)))
        expose(meaning, ops=spellings, updates=updates)

    return register


def _as_operand(parameter: inspect.Parameter) -> inspect.Parameter:
    """The rules see only values, but scripts may give numbers."""
    return parameter.replace(annotation=Operand) if parameter.annotation is Value else parameter


@_step(1, f"ApplyGradientDescent()(variable, alpha, delta) {_FIRST}")
def _descent(var: Value, alpha: Value, grad: Value) -> _Step:
    return (var - alpha * grad,)


@_step(1, f"ApplyProximalGradientDescent()(var, alpha, l1, l2, delta) {_FIRST}")
def _proximal_descent(var: Value, alpha: Value, l1: Value, l2: Value, grad: Value) -> _Step:
    return (rules.proximal_step(var, grad, alpha, l1, l2),)


@_step(
    2,
    f"""ApplyMomentum(use_nesterov=False, use_locking=False, gradient_scale=1.0)(variable,
    accumulation, learning_rate, gradient, momentum) {_FIRST}""",
)
def _momentum(
    var: Value, accum: Value, lr: Value, grad: Value, momentum: Value, use_nesterov: bool,
    gradient_scale: Value,
) -> _Step:  # fmt: skip
    return rules.momentum(var, grad * gradient_scale, accum, lr, momentum, use_nesterov)


@_step(
    2,
    f"""FusedWeightScaleApplyMomentum()(weight_decay, loss_scale, variable, accumulation,
    learning_rate, gradient, momentum) {_FIRST}, var=variable, accum=accumulation""",
)
def _decayed_momentum(
    var: Value, accum: Value, lr: Value, grad: Value, momentum: Value, weight_decay: Value,
    loss_scale: Value,
) -> _Step:  # fmt: skip
    """`loss_scale` is the factor that takes the scale out, of the decay too."""
    return rules.momentum(var, (grad + var * weight_decay) * loss_scale, accum, lr, momentum, False)


@_step(
    2, "ApplyKerasMomentum(use_locking=False, use_nesterov=False)(var, accum, lr, grad, momentum)"
)
def _keras_momentum(
    var: Value, accum: Value, lr: Value, grad: Value, momentum: Value, use_nesterov: bool
) -> _Step:
    """Its velocity has the rate in it, and points downhill."""
    return rules.momentum(
        var, -grad * lr, accum, ops.constant(-1, var.dtype), momentum, use_nesterov
    )


@_step(
    3,
    f"""SGD(dampening=0.0, weight_decay=0.0, nesterov=False)(parameters, gradient, learning_rate,
    accum, momentum, stat) {_FIRST}""",
)
def _sgd(
    var: Value, accum: Value, stat: Value, grad: Value, lr: Value, momentum: Value,
    dampening: Value, weight_decay: Value, nesterov: bool,
) -> _Step:  # fmt: skip
    grad = grad + var * weight_decay
    moved = rules.dampened_momentum(var, grad, accum, stat, lr, momentum, dampening, nesterov)
    pairs = zip(moved, (var - lr * grad, accum, stat), strict=True)
    return tuple(ops.select(momentum > 0, *pair) for pair in pairs)


def _corrected(lr: Value, beta1_power: Value, beta2_power: Value) -> Value:
    return lr * ops.sqrt(1 - beta2_power) / (1 - beta1_power)


_ADAM = """(use_locking=False, use_nesterov=False)(var, m, v, beta1_power, beta2_power, lr, beta1,
    beta2, epsilon, gradient"""


@_step(
    3,
    f"""Adam{_ADAM}); FusedSparseLazyAdam{_ADAM}, indices);
    FusedSparseAdam{_ADAM}, indices) -> lazy=False""",
)
def _adam(
    var: Value, m: Value, v: Value, beta1_power: Value, beta2_power: Value, lr: Value, beta1: Value,
    beta2: Value, epsilon: Value, grad: Value, use_nesterov: bool,
) -> _Step:  # fmt: skip
    rate = _corrected(lr, beta1_power, beta2_power)
    return rules.adam(var, grad, m, v, rate, (beta1, beta2), epsilon, use_nesterov)


@_step(2, f"AdamNoUpdateParam{_ADAM.replace('var, ', '')}) -> result=result[2]")
def _adam_change(
    m: Value, v: Value, beta1_power: Value, beta2_power: Value, lr: Value, beta1: Value,
    beta2: Value, epsilon: Value, grad: Value, use_nesterov: bool,
) -> _Step:  # fmt: skip
    zeros, rate = ops.full(m.type, 0), _corrected(lr, beta1_power, beta2_power)
    change, m, v = rules.adam(zeros, grad, m, v, rate, (beta1, beta2), epsilon, use_nesterov)
    return m, v, change


_DECOUPLED = "(use_locking=False)(var, m, v, lr, beta1, beta2, epsilon, decay, gradient"


@_step(
    3,
    f"""AdamWeightDecay{_DECOUPLED});
    FusedCastAdamWeightDecay{_DECOUPLED}, global_norm=1.0)""",
)
def _adam_weight_decay(
    var: Value, m: Value, v: Value, lr: Value, beta1: Value, beta2: Value, epsilon: Value,
    decay: Value, grad: Value, global_norm: Operand = 1.0,
) -> _Step:  # fmt: skip
    shrunk = var - lr * decay * var
    return rules.adam(shrunk, grad / global_norm, m, v, lr, (beta1, beta2), epsilon)


@_step(
    4,
    """ApplyAdamWithAmsgrad(beta1=0.9, beta2=0.999, epsilon=1e-08, use_locking=False)(var, m, v,
        vhat, beta1_power, beta2_power, lr, grad);
    ApplyAdamWithAmsgradV2(use_locking=False)(var, m, v, vhat, beta1_power, beta2_power, lr, beta1,
        beta2, epsilon, grad)""",
)
def _amsgrad(
    var: Value, m: Value, v: Value, vhat: Value, beta1_power: Value, beta2_power: Value, lr: Value,
    beta1: Value, beta2: Value, epsilon: Value, grad: Value,
) -> _Step:  # fmt: skip
    rate = _corrected(lr, beta1_power, beta2_power)
    return rules.amsgrad(var, grad, m, v, vhat, rate, (beta1, beta2), epsilon)


@_step(3, "ApplyAdaMax()(var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad)")
def _adamax(
    var: Value, m: Value, v: Value, beta1_power: Value, lr: Value, beta1: Value, beta2: Value,
    epsilon: Value, grad: Value,
) -> _Step:  # fmt: skip
    return rules.adamax(var, grad, m, v, lr / (1 - beta1_power), (beta1, beta2), epsilon)


@_step(
    3,
    """ApplyAdadelta()(var, accum, accum_update, lr, rho, epsilon, grad);
    SparseApplyAdadelta(epsilon, use_locking=False)(var, accum, accum_update, lr, rho, grad,
        indices)""",
)
def _adadelta(
    var: Value, accum: Value, accum_update: Value, lr: Value, rho: Value, epsilon: Value,
    grad: Value,
) -> _Step:  # fmt: skip
    return rules.adadelta(var, grad, accum, accum_update, lr, rho, epsilon)


@_step(
    2,
    """ApplyAdagrad(update_slots=True)(var, accum, lr, grad);
    ApplyAdagradV2(epsilon, update_slots=True)(var, accum, lr, grad);
    SparseApplyAdagrad(lr, update_slots=True, use_locking=False)(var, accum, grad, indices);
    SparseApplyAdagradV2(lr, epsilon, use_locking=False, update_slots=True)(var, accum, grad,
        indices)""",
)
def _adagrad(
    var: Value, accum: Value, lr: Value, grad: Value, update_slots: bool, epsilon: Operand = 0.0
) -> _Step:
    return rules.adagrad(var, grad, accum, lr, epsilon, update_slots)


@_step(
    2,
    """ApplyProximalAdagrad(use_locking=False)(var, accum, lr, l1, l2, grad);
    SparseApplyProximalAdagrad|FusedSparseProximalAdagrad(use_locking=False)(var, accum, lr, l1, l2,
        grad, indices)""",
)
def _proximal_adagrad(
    var: Value, accum: Value, lr: Value, l1: Value, l2: Value, grad: Value
) -> _Step:
    return rules.proximal_adagrad(var, grad, accum, lr, l1, l2)


@_step(
    3,
    f"""ApplyAdagradDA(use_locking=False)(var, gradient_accumulator, gradient_squared_accumulator,
    grad, lr, l1, l2, global_step) {_FIRST}""",
)
def _dual_averaging(
    var: Value, total: Value, squares: Value, grad: Value, lr: Value, l1: Value, l2: Value,
    global_step: Value,
) -> _Step:  # fmt: skip
    return rules.dual_averaging(grad, total, squares, lr, l1, l2, global_step)


@_step(
    3,
    f"""ApplyFtrl(use_locking=False)(var, accum, linear, grad, lr=0.001, l1=0.0, l2=0.0,
        lr_power=-0.5) {_FIRST};
    SparseApplyFtrl|FusedSparseFtrl(lr, l1, l2, lr_power, use_locking=False)(var, accum, linear,
        grad, indices)""",
)
def _ftrl(
    var: Value, accum: Value, linear: Value, grad: Value, lr: Value, l1: Value, l2: Value,
    lr_power: Value,
) -> _Step:  # fmt: skip
    return rules.ftrl(var, grad, accum, linear, lr, lr_power, (l1, l2))


@_step(2, "ApplyAddSign()(var, m, lr, alpha, sign_decay, beta, grad)")
def _add_sign(
    var: Value, m: Value, lr: Value, alpha: Value, sign_decay: Value, beta: Value, grad: Value
) -> _Step:
    m = rules.moving_average(m, grad, beta)
    return var - lr * (alpha + sign_decay * ops.sign(grad * m)) * grad, m


@_step(2, "ApplyPowerSign()(var, m, lr, logbase, sign_decay, beta, grad)")
def _power_sign(
    var: Value, m: Value, lr: Value, logbase: Value, sign_decay: Value, beta: Value, grad: Value
) -> _Step:
    m = rules.moving_average(m, grad, beta)
    return var - lr * ops.exp(logbase * sign_decay * ops.sign(grad * m)) * grad, m


@_step(
    3,
    f"""ApplyRMSProp(use_locking=False)(var, mean_square, moment, learning_rate, grad, decay,
        momentum, epsilon) {_FIRST};
    SparseApplyRMSProp(rho, momentum, epsilon, use_locking=False)(var, ms, mom, lr, grad, indices)
        -> decay=rho""",
)
def _rmsprop(
    var: Value, mean_square: Value, moment: Value, lr: Value, grad: Value, decay: Value,
    momentum: Value, epsilon: Value,
) -> _Step:  # fmt: skip
    mean_square = rules.moving_average(mean_square, grad * grad, decay)
    var, moment = rules.rmsprop(var, grad, moment, mean_square, lr, momentum, epsilon)
    return var, mean_square, moment


@_step(
    4,
    f"""ApplyCenteredRMSProp(use_locking=False)(var, mean_gradient, mean_square, moment, grad,
    learning_rate, decay, momentum, epsilon) {_FIRST}""",
)
def _centred_rmsprop(
    var: Value, mean_gradient: Value, mean_square: Value, moment: Value, grad: Value, lr: Value,
    decay: Value, momentum: Value, epsilon: Value,
) -> _Step:  # fmt: skip
    mean, square = rules.moments(grad, mean_gradient, mean_square, (decay, decay))
    var, moment = rules.rmsprop(var, grad, moment, square - mean * mean, lr, momentum, epsilon)
    return var, mean, square, moment


def _lars_gradient(
    weight: Value, gradient: Value, norm_weight: Value, norm_gradient: Value, weight_decay: Operand,
    learning_rate: Operand, epsilon: float, hyperpara: float, use_clip: bool,
) -> Value:  # fmt: skip
    """The two norms come squared."""
    size, length = ops.sqrt(norm_weight), ops.sqrt(norm_gradient)
    decay, rate = (_in_type_of(weight, x) for x in (weight_decay, learning_rate))
    trust = rules.trust_ratio(size, length, decay, hyperpara, epsilon)
    decayed: Value = gradient + weight * decay
    return decayed * (ops.minimum(trust / rate, 1) if use_clip else trust)


expose(
    _lars_gradient,
    ops="""LARSUpdate(epsilon=1e-05, hyperpara=0.001, use_clip=False)(weight, gradient, norm_weight,
        norm_gradient, weight_decay, learning_rate)""",
)
