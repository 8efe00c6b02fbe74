"""What the conformance case of `experimental.optim` cannot show: traces, errors and `mint`."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, mint
from mindspore.experimental import optim

ONES = (Tensor(np.ones(2, np.float32)),)


def weight(name="w"):
    return Parameter(np.zeros(2, np.float32), name)


def test_a_new_rate_is_data(compilations):
    optimizer = optim.SGD([w := weight()], 1.0)
    for rate in (0.5, 0.25, 0.125):
        optimizer.param_groups[0]["lr"] = rate
        optimizer(ONES)
    assert (w.asnumpy().tolist(), compilations()) == ([-0.875] * 2, 1)


def test_any_other_setting_takes_effect_on_the_next_step():
    optimizer = optim.SGD([w := weight()], 1.0)
    optimizer(ONES), optimizer(ONES)
    optimizer.param_groups[0]["weight_decay"] = 0.5
    optimizer(ONES)
    assert w.asnumpy().tolist() == [-2, -2]


def test_a_group_that_is_added_later_is_trained():
    optimizer = optim.SGD([weight()], 1.0, momentum=0.5)
    optimizer(ONES)
    optimizer.add_param_group({"params": (late := weight("late")), "lr": 0.25})
    optimizer(ONES * 2)
    assert late.asnumpy().tolist() == [-0.25, -0.25]


def test_a_scheduler_steps_inside_a_compiled_step(compilations):
    optimizer = optim.SGD([w := weight()], 1.0)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    step = ms.jit(lambda grads: (optimizer(grads), scheduler.step()))
    for _ in range(5):
        step(ONES)
    assert (w.asnumpy().tolist(), compilations()) == ([-3.25] * 2, 1)


def test_amsgrad_keeps_the_largest_square():
    optimizer = optim.Adam([weight()], betas=(0.9, 0.5), amsgrad=True)
    optimizer((ONES[0] * 2,)), optimizer((ONES[0] * 0,))
    assert optimizer.max_exp_avg_sq[0].asnumpy().tolist() == [2, 2]


@pytest.mark.parametrize("name", ["Adam", "AdamW", "FusedAdamW"])
def test_mint_adds_epsilon_after_the_bias_correction(name):
    getattr(mint.optim, name)([w := weight()], 1.0, eps=1.0)(ONES)
    np.testing.assert_allclose(w.asnumpy(), -0.5, rtol=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: optim.Adam([w], betas=(1.0, 0.9)), r"'betas\[0\]' must be from 0"),
        (lambda w: optim.SGD([w], -1.0), "'lr' must be at least 0"),
        (lambda w: optim.SGD([{"params": [w]}] * 2, 1.0), "more than one group"),
        (lambda w: optim.lr_scheduler.StepLR(ms.nn.SGD([w]), 1), "needs an optimizer of"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(weight())


def test_averaged_sgd_takes_up_a_new_rate_one_step_later():
    optimizer = optim.ASGD([w := weight()], 1.0, lambd=0.0)
    optimizer(ONES)
    optimizer.param_groups[0]["lr"] = 0.25
    optimizer(ONES), optimizer(ONES)
    assert w.asnumpy().tolist() == [-2.25] * 2
