"""Calls that an earlier Gradloom took keep their results, though MindSpore may refuse them."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

X = Tensor(np.array([[1, -2], [3, 4]], np.float32))
IMAGE = Tensor(np.ones((1, 1, 2, 2), np.float32))
CALLS = {
    "a number as the target": (lambda: ops.mse_loss(X, 1.0), 5.5),
    "a number to add to": (lambda: ops.addmm(1, X, X), [[-4, -9], [16, 11]]),
    "a list of indices": (lambda: ops.gather_elements(X, 1, [[1], [0]]), [[-2], [3]]),
    "a tensor to stack": (lambda: ops.stack(X, 1), [[1, 3], [-2, 4]]),
    "a tensor as padding": (lambda: ops.max_pool2d(IMAGE, 3, 3, Tensor(1)), [[[[1]]]]),
    "no bias": (lambda: ops.bias_add(X, None), [[1, -2], [3, 4]]),
    "no lower limit": (lambda: ops.hardtanh(X, None, 2), [[1, -2], [2, 2]]),
    "None for training": (lambda: ops.dropout(X, 0.9, None), [[1, -2], [3, 4]]),
    "flat updates": (
        lambda: ops.tensor_scatter_update(X, Tensor([[1]]), X[0]),
        [[1, -2], [1, -2]],
    ),
    "limits of one element": (lambda: ops.linspace(Tensor([0.0]), 2, 3), [0, 1, 2]),
    "a scalar that grows in place": (lambda: Tensor(1.0).add_(X[0]), [2, -1]),
    "operands by name": (lambda: ops.MatMul()(a=X, b=X), [[-5, -10], [15, 10]]),
    "padding as the mode": (
        lambda: ops.Conv2D(1, 2, padding="same")(IMAGE, IMAGE),
        [[[[4, 2], [2, 1]]]],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_lenient_form(name):
    call, expected = CALLS[name]
    assert call().tolist() == expected


def test_settings_answer_to_their_former_names():
    assert ops.StandardNormal(Seed0=3, Seed1=4).seed2 == 4
    assert (ops.Roll(1, 0).shift, ops.Dropout(0.5, 3).seed) == (1, 3)


def test_python_types_are_wide_in_numpys_reductions():
    assert (mnp.mean(X, dtype=float).dtype, mnp.arange(2, dtype=int).dtype) == (
        ms.float64,
        ms.int64,
    )


def test_zero_is_false_for_an_update_rule():
    weight, velocity = Parameter([1.0]), Parameter([0.0])
    ops.ApplyMomentum(use_nesterov=0)(weight, velocity, 0.5, Tensor([1.0]), 0.5)
    assert weight.tolist() == [0.5]


def test_a_seed_gives_the_same_integers():
    ms.set_seed(5)
    drawn = [
        ops.UniformInt(3, 4)((4,), Tensor(1), Tensor(9)),
        ops.randint(Tensor(0), Tensor(50), (4,)),
        ops.randint(0, 100000, (4,)),
    ]
    ops.randint(0, 2**40, (1,))  # It needs more bits, but leaves the stream where others do.
    drawn.append(ops.randint(0, 10, (4,)))
    assert [x.tolist() for x in drawn] == [
        [1, 8, 4, 7],
        [43, 16, 31, 1],
        [13559, 67366, 39296, 48403],
        [9, 2, 6, 6],
    ]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("layer.activation", "GELU"),
        ("layer.basic", "Flatten"),
        ("layer.pooling", "AdaptiveAvgPool2d"),
        ("loss.loss", "MSELoss"),
    ],
)
def test_a_star_gives_a_modules_layers(module, name):
    found = {}
    exec(f"from mindspore.nn.{module} import *", found)
    assert found[name] is getattr(nn, name)


def test_a_name_is_found_in_any_module_of_its_package():
    from mindspore.nn.metrics.metric import Accuracy
    from mindspore.nn.optim.adam import Momentum

    assert (Accuracy, Momentum) == (nn.Accuracy, nn.Momentum)


def test_the_checkpoint_of_a_batch_norm_3d_alone():
    layer, names = nn.BatchNorm3d(1), ("mean", "variance", "gamma", "beta")
    ms.load_param_into_net(layer, {x: Parameter([float(len(x))], x) for x in names})
    assert [x.item() for x in layer.get_parameters()] == [4, 8, 5, 4]


def test_numpys_sign_keeps_integers_under_release_1():
    assert mnp.sign(Tensor([-3], ms.int32)).dtype is ms.int32
