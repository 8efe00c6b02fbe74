"""Inner and older names that the programs of MindSpore's model zoo use."""

import inspect
import json

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops, parallel
from mindspore.common import initializer
from mindspore.train import serialization

from gradloom.compiler.errors import GradloomError


def test_advice_to_the_search_for_strategies_is_checked_and_kept():
    parallel.set_algo_parameters(elementwise_op_strategy_follow=True)
    assert parallel.get_algo_parameters("elementwise_op_strategy_follow")
    parallel.reset_algo_parameters()
    assert not parallel.get_algo_parameters("elementwise_op_strategy_follow")
    with pytest.raises(ValueError, match="no setting 'speed'"):
        parallel.set_algo_parameters(speed=1)
    with pytest.raises(TypeError, match="fully_use_devices"):
        parallel.set_algo_parameters(fully_use_devices=1)


def test_identity_is_a_primitive_in_operations_and_a_function_in_ops():
    x = Tensor([1.0, 2.0])
    assert ops.operations.identity()(x).tolist() == ops.identity(x).tolist() == [1, 2]


def test_a_signature_shows_the_keywords_of_every_form():
    assert {"size", "sizes", "scales"} < {*inspect.signature(ops.interpolate).parameters}
    x = Tensor(np.float32([[1, 2], [4, 3]]))
    assert ops.argmax(x, axis=1, keepdims=True).tolist() == [[1], [0]]
    assert ops.dot(x1=x, x2=x).tolist() == [[9, 8], [16, 17]]
    assert ops.Dropout(p=0.0)(x)[0].tolist() == x.tolist()


def test_a_scripts_optimizer_finds_the_loss_scale_in_the_decay():
    weight = Parameter(Tensor([2.0]), "weight")
    optimizer = nn.Momentum([weight], 1.0, 0.0, weight_decay=0.5, loss_scale=8.0)
    settings = optimizer.weight_decay, optimizer.reciprocal_scale
    fused = ops.FusedWeightScaleApplyMomentum()
    fused(*settings, weight, optimizer.moments[0], 1.0, Tensor([2.0]), 0.0)
    assert (optimizer.weight_decay, weight.tolist()) == (4, [2 - 2 / 8 - 2 * 0.5])


def test_one_parameter_is_loaded_only_if_it_fits():
    weight = Parameter(Tensor([2.0]), "weight")
    serialization._update_param(weight, Parameter(Tensor([3.0])), True)
    assert weight.tolist() == [3]
    with pytest.raises(RuntimeError, match="'weight' is"):
        serialization._update_param(weight, Parameter(Tensor([3.0, 4.0])), True)


WHOLE = np.arange(24, dtype=np.float32).reshape(4, 6)
LAYOUTS = [
    ([2, 3], [1, 0], 0, [x for rows in np.split(WHOLE, 2) for x in np.split(rows, 3, 1)]),
    ([2, 2], [0, -1], 0, np.split(WHOLE, 2) * 2),
    ([2], [0, -1], 2, [WHOLE[::2], WHOLE[1::2]]),
]


@pytest.mark.parametrize(("grid", "axes", "fields", "parts"), LAYOUTS)
def test_slices_are_merged_by_a_strategy_file(tmp_path, grid, axes, fields, parts):
    layout = {"dev_matrix": grid, "tensor_map": axes, "field": fields}
    (file := tmp_path / "strategy.json").write_text(
        json.dumps({"parallel_layout_item": {"table": layout}})
    )
    strategy = ms.build_searched_strategy(str(file))
    slices = [Parameter(Tensor(x), "table") for x in parts]
    np.testing.assert_array_equal(ms.merge_sliced_parameter(slices, strategy).asnumpy(), WHOLE)
    np.testing.assert_array_equal(ms.merge_sliced_parameter(slices).asnumpy(), np.vstack(parts))
    with pytest.raises(ValueError, match="its ranks form a grid"):
        ms.merge_sliced_parameter(slices[1:], strategy)


def test_a_strategy_file_of_mindspores_is_read_and_a_cut_one_named(tmp_path):
    data = bytes.fromhex(
        "08001a240a057461626c65121b0a0408020802120d080008ffffffffffffffffff01280030003800"
    )
    (file := tmp_path / "strategy.ckpt").write_bytes(data)
    layout = ms.build_searched_strategy(str(file))["table"]
    assert (layout.dev_matrix[0].dim, layout.tensor_map[0].dim) == ([2, 2], [0, -1])
    file.write_bytes(data[:-3])
    with pytest.raises(GradloomError, match=r"strategy\.ckpt is no strategy file"):
        ms.build_searched_strategy(str(file))


def test_a_scripts_initializer_draws_new_normal_numbers_that_a_seed_repeats():
    class Own(initializer.Initializer):
        def _initialize(self, arr):
            drawn = Tensor(np.zeros_like(arr))
            initializer.random_normal(arr.shape, *self.seed, drawn)
            arr[...] = drawn.asnumpy()

    def two(rule):
        ms.set_seed(3)
        return [initializer.initializer(rule, (2000,)).asnumpy() for _ in range(2)]

    first, second = two(Own())
    np.testing.assert_allclose([first.mean(), first.std()], [0, 1], atol=0.1)
    np.testing.assert_array_equal(two(Own()), [first, second])
    assert not np.array_equal(first, second)


def test_a_scripts_optimizer_finds_its_groups_and_no_server():
    net = nn.Dense(1, 1)
    optimizer = nn.Optimizer(0.1, [{"params": [net.weight]}, {"params": [net.bias]}])
    assert [x.name for x in optimizer.group_params] == ["weight", "bias"]
    assert optimizer.ps_parameters == optimizer.cache_enable == (False, False)
