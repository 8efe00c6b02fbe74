"""Activations, and softmax and its kin."""

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.networks import nonlinearities
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore.common.seed import _stream_for


def _gelu_by_flag(x: Value, approximate: bool = True) -> Value:
    """With the formula that uses tanh, unless `approximate` is false."""
    return nonlinearities.gelu(x, "tanh" if checks.flag("approximate", approximate) else "none")


def _random_relu(x: Value, lower: float = 1 / 8, upper: float = 1 / 3) -> Value:
    """It draws its slopes in evaluation too."""
    return nonlinearities.random_relu(x, lower, upper, _stream_for())


def _gumbel_softmax(x: Value, tau: Operand = 1.0, hard: bool = False, axis: int = -1) -> Value:
    return nonlinearities.gumbel_softmax(x, tau, checks.flag("hard", hard), axis, _stream_for())


def _channel_softmax(x: Value) -> Value:
    """Over the channels of an image, or of a batch of them."""
    if x.rank not in (3, 4):
        raise bad_value(f"Softmax2d needs a tensor of rank 3 or 4, not {x.type}")
    return nonlinearities.softmax(x, (-3,))


expose(
    nonlinearities.relu,
    simple=True,
    ops="relu(input, inplace=False); ReLU()(input); also: ReLU()(input, inplace=False)",
    nn="ReLU()(input); ReLU()(x)",
    mint_functional="relu(input, inplace=False); relu_(input)",
    mint_nn="ReLU()(input); also: ReLU(inplace=False)(input)",
)
expose(
    nonlinearities.relu6,
    ops="relu6(x); ReLU6()(x)",
    nn="ReLU6()(x)",
    mint_functional="relu6(input, inplace=False)",
    mint_nn="ReLU6(inplace=False)(input)",
)
expose(
    nonlinearities.leaky_relu,
    ops="leaky_relu(input, alpha=0.2)",
    nn="LeakyReLU(alpha=0.2)(x)",
    mint_functional="""leaky_relu(input, negative_slope=0.01)
        -> alpha=negative_slope, share_ties=False""",
)
expose(
    nonlinearities.prelu,
    ops="prelu(input, weight); PReLU()(input, weight)",
    mint_functional="prelu(input, weight)",
)
expose(_random_relu, ops="rrelu(input, lower=1/8, upper=1/3)", nn="RReLU(lower=1/8, upper=1/3)(x)")
expose(
    nonlinearities.elu,
    ops="elu(input_x, alpha=1.0); Elu(alpha=1.0)(input_x)",
    nn="ELU(alpha=1.0)(x)",
    mint_functional="elu(input, alpha=1.0, inplace=False); elu_(input, alpha=1.0)",
    mint_nn="ELU(alpha=1.0, inplace=False)(input)",
)
expose(nonlinearities.elu, in_place=True, mint_functional="inplace_elu(input, alpha=1.0)")
expose(nonlinearities.celu, ops="celu(x, alpha=1.0); CeLU(alpha=1.0)(x)", nn="CELU(alpha=1.0)(x)")
expose(
    nonlinearities.selu,
    hints="auto_prefix",
    ops="selu(input_x); SeLU()(input_x)",
    nn="SeLU()(input_x)",
    mint_functional="selu(input)",
    mint_nn="SELU(auto_prefix=True, flags=None)(input)",
)
expose(
    nonlinearities.gelu,
    ops="gelu(input, approximate='none')",
    mint="npu_gelu(input, approximate='none')",
    mint_functional="gelu(input, *, approximate='none'); also: gelu(input, approximate='none')",
    mint_nn="GELU(approximate='none')(input)",
)
expose(_gelu_by_flag, ops="GeLU|Gelu()(input)", nn="GELU(approximate=True)(x); GELU()(x)")
expose(nonlinearities.fast_gelu, ops="fast_gelu(x); FastGeLU|FastGelu()(x)", nn="FastGelu()(x)")
expose(
    nonlinearities.silu,
    ops="silu(input); also: SiLU()(input)",
    nn="SiLU()(x)",
    mint_functional="silu(input, inplace=False); silu_func(input)",
    mint_nn="SiLU(inplace=False)(x)",
)
expose(nonlinearities.silu, in_place=True, mint_functional="inplace_silu(input)")
expose(
    nonlinearities.hard_sigmoid,
    ops="hardsigmoid(input); HSigmoid()(input)",
    nn="HSigmoid()(input); HSigmoid()(x)",
    mint_functional="hardsigmoid(input)",
    mint_nn="Hardsigmoid()(input)",
)
expose(
    nonlinearities.hard_swish,
    ops="hardswish(input); HSwish()(input)",
    nn="HSwish()(input); HSwish()(x)",
    mint_functional="hardswish(input)",
    mint_nn="Hardswish()(input)",
)
expose(
    nonlinearities.hard_tanh,
    ops="hardtanh(input, min_val=-1.0, max_val=1.0)",
    nn="Hardtanh(min_val=-1.0, max_val=1.0)(x)",
    mint_functional="""hardtanh_(input, min_val=-1, max_val=1) -> share_ties=False;
        hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False) -> share_ties=False""",
    mint_nn="Hardtanh(min_val=-1.0, max_val=1.0, inplace=False)(input) -> share_ties=False",
)
expose(
    nonlinearities.threshold,
    ops="threshold(input, thr, value)",
    nn="Threshold(threshold, value)(input_x)",
    mint_functional="""threshold(input, threshold, value, inplace=False);
        threshold_(input, threshold, value)""",
    mint_nn="Threshold(threshold, value, inplace=False)(input)",
)
expose(
    nonlinearities.hard_shrink,
    ops="hardshrink(input, lambd=0.5); HShrink(lambd=0.5)(input)",
    method="hardshrink(lambd=0.5)",
    nn="HShrink(lambd=0.5)(input)",
    mint_functional="hardshrink(input, lambd=0.5)",
    mint_nn="Hardshrink(lambd=0.5)(input)",
)
expose(
    nonlinearities.soft_shrink,
    ops="softshrink|soft_shrink(input, lambd=0.5); SoftShrink(lambd=0.5)(input)",
    method="soft_shrink(lambd=0.5)",
    nn="SoftShrink(lambd=0.5)(input)",
    mint_functional="softshrink(input, lambd=0.5)",
    mint_nn="Softshrink(lambd=0.5)(input)",
)
expose(nonlinearities.tanh_shrink, ops="tanhshrink(input)", nn="Tanhshrink()(x)")
expose(
    nonlinearities.softplus,
    ops="""softplus(input, beta=1, threshold=20); Softplus()(input_x);
        also: Softplus()(input, beta=1, threshold=20)""",
    mint_functional="softplus(input, beta=1, threshold=20)",
)
expose(
    nonlinearities.log_sigmoid,
    ops="logsigmoid(x)",
    nn="LogSigmoid()(input_x)",
    mint_functional="logsigmoid(input)",
    mint_nn="LogSigmoid()(input)",
)
expose(
    nonlinearities.mish,
    hints="auto_prefix",
    ops="mish(x); Mish()(x)",
    nn="Mish()(input_x)",
    mint_functional="mish(input)",
    mint_nn="Mish(auto_prefix=True, flags=None)(input)",
)
expose(nonlinearities.softsign, ops="softsign(x); Softsign()(input_x)", nn="Softsign()(x)")
expose(
    nonlinearities.glu,
    ops="glu(x, axis=-1); GLU(axis=-1)(x)",
    nn="GLU(axis=-1)(x)",
    mint_functional="glu(input, dim=-1)",
    mint_nn="GLU(dim=-1)(input)",
)
expose(nonlinearities.swiglu, ops="swiglu(input, dim=-1)")
expose(
    nonlinearities.softmax,
    ops="softmax(input, axis=-1, *, dtype=None); Softmax(axis=-1)(input)",
    method="softmax(axis, dtype=None); also: softmax(axis=-1, *, dtype=None)",
    nn="Softmax(axis=-1)(input); Softmax(axis=-1)(x)",
    mint="softmax(input, dim, *, dtype=None)",
    mint_functional="softmax(input, dim=None, dtype=None)",
    mint_nn="Softmax(dim=None)(input)",
)
expose(
    nonlinearities.log_softmax,
    ops="""log_softmax(logits, axis=-1); LogSoftmax(axis=-1)(logits);
        LogSoftmaxExt()(input, dim=None, dtype=None)""",
    method="also: log_softmax(axis=-1)",
    nn="LogSoftmax(axis=-1)(x); LogSoftmaxExt(dim=None)(x)",
    mint_special="log_softmax(input, dim=None, *, dtype=None)",
    mint_functional="log_softmax(input, dim=None, *, dtype=None)",
    mint_nn="LogSoftmax(dim=None)(x)",
)
expose(nonlinearities.softmin, ops="softmin(x, axis=-1, *, dtype=None)", nn="Softmin(axis=-1)(x)")
expose(_channel_softmax, nn="Softmax2d()(x)")
expose(_gumbel_softmax, ops="gumbel_softmax(logits, tau=1.0, hard=False, dim=-1)")
