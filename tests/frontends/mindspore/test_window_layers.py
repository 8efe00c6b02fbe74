"""Convolution, pooling and normalization layers, and what samples cannot say of their functions."""

import inspect
import pickle
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, mint, nn, ops

from gradloom.frontends.mindspore._api import overloads
from gradloom.runtime.system import settings

pytestmark = pytest.mark.usefixtures("release_2")


def normal(*shape, seed=0):
    return Tensor(np.random.default_rng(seed).standard_normal(shape, np.float32))


def assert_close(found, wanted):
    found, wanted = (x.asnumpy() if isinstance(x, Tensor) else x for x in (found, wanted))
    assert found.shape == np.shape(wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_constructors_begin_with_the_originals_parameters():
    checked = 0
    for line in (Path(__file__).with_name("signatures") / "2.10.txt").open():
        namespace, _, text = line.partition(" ")
        name, _, rest = text.partition("(")
        kinds = "Conv1", "Conv2d", "Conv3", "ConvT", "Dense", "Linear", "MaxPool", "AvgPool"
        is_wanted = name.startswith(kinds) or name.removesuffix("d").rstrip("123").endswith("Norm")
        if namespace not in ("nn", "mint.nn") or not is_wanted or name.endswith("Thor"):
            continue
        theirs = overloads._signature(f"({rest.partition(')(')[0]})").parameters.values()
        ours = inspect.signature(getattr(nn if namespace == "nn" else mint.nn, name)).parameters
        for a, b in zip(ours.values(), theirs, strict=False):
            is_by_release = (name, a.name) == ("Conv2dBnAct", "momentum")
            assert (a.name, a.default) == (b.name, b.default) or is_by_release, name
        assert len(ours) >= len(theirs), name
        checked += 1
    assert checked > 40


def test_layers_have_the_originals_attributes():
    conv, x = nn.Conv2d(2, 3, 2), normal(1, 2, 3, 3)
    assert (conv.data_format, nn.Conv3d(1, 1, 1).data_format) == ("NCHW", "NCDHW")
    assert_close(conv.conv2d(x, conv.weight), conv(x))
    back = nn.Conv2dTranspose(2, 3, 2, stride=2)
    assert_close(back.conv2d_transpose(x, back.weight, (1, 3, 6, 6)), back(x))
    norm = nn.LayerNorm((3,))
    wanted = norm(x)
    assert_close(norm.layer_norm(x, norm.gamma, norm.beta)[0], wanted)
    pool = nn.MaxPool2d(2, 2, "same")
    assert_close(pool.max_pool(x), pool(x))
    norm = nn.BatchNorm2d(2, moving_mean_init="ones")
    vectors = norm.gamma, norm.beta, norm.moving_mean, norm.moving_variance
    assert_close(norm.bn_infer(x, *vectors)[0], norm(x))


def test_the_twelfth_argument_of_conv1d_is_a_type_or_as_released_a_format():
    first = 1, 1, 1, 1, "same", 0, 1, 1, False, None, None
    assert nn.Conv1d(*first, ms.float16).weight.dtype is ms.float16
    assert nn.Conv1d(*first, "NCHW", ms.float16).weight.dtype is ms.float16
    assert nn.Conv1d(*first, "NCHW").weight.dtype is ms.float32


def test_dense_bn_act_takes_release_1s_order_too():
    layer = nn.DenseBnAct(2, 2, "normal", "zeros", True, True, "relu", False)
    assert (type(layer.activation), layer.after_fake, layer.batchnorm.eps) == (nn.ReLU, False, 1e-5)


def test_a_linear_axis_that_keeps_its_length_is_copied():
    x = normal(1, 1, 3)
    assert_close(mint.nn.functional.interpolate(x, scale_factor=1.3, mode="linear"), x)


def test_a_volume_is_convolved_and_pooled():
    y = nn.Conv3d(1, 1, 2, pad_mode="valid", weight_init="ones")(ops.ones((1, 1, 3, 3, 3)))
    assert ops.MaxPool3D(2, 2)(y).asnumpy().tolist() == [[[[[8]]]]]


def test_a_3d_network_has_the_same_gradients_on_kernels(monkeypatch):
    net = nn.SequentialCell(
        nn.Conv3d(2, 4, 3, has_bias=True),
        nn.BatchNorm3d(4),
        nn.MaxPool3d(2, 2),
        nn.Conv3dTranspose(4, 2, 3, 2, "pad", 1, output_padding=1),
        nn.InstanceNorm3d(2),
        nn.AvgPool3d(3, 2, "same"),
    ).set_train()
    x, found = normal(2, 2, 4, 4, 6), []
    for device in ("reference", "cpu"):
        monkeypatch.setenv(settings.DEVICE, device)
        weighted = ms.grad(
            lambda x: (net(x) * normal(2, 2, 2, 2, 3)).sum(), 0, net.trainable_params()
        )
        by_x, by_weights = weighted(x)
        found.append([by_x, *by_weights])
    for a, b in zip(*found, strict=True):
        assert_close(a, b)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.conv3d(x, normal(2, 2, 3, 2, 2), stride=2, pad_mode="same"),
        lambda x: ops.conv3d_transpose(x, normal(2, 1, 3, 2, 2), stride=2),
        lambda x: ops.max_pool3d(x, 2, padding=1, ceil_mode=True, return_indices=True)[1],
        lambda x: ops.max_pool3d(x, 2, padding=1, dilation=2),
        lambda x: ops.avg_pool3d(x, 3, 2, 1, count_include_pad=False),
        lambda x: ops.adaptive_max_pool3d(x, 2, True)[1],
        lambda x: ops.interpolate(x, scale_factor=1.5, mode="trilinear"),
        lambda x: ops.interpolate(x[:, 0], (3, 7), mode="bicubic"),
        lambda x: ops.unfold(x[:, 0], 2, padding=1),
        lambda x: ops.grid_sample(x[:, 0], x[..., :2][:, 1], padding_mode="reflection"),
    ],
)
def test_one_trace_serves_every_size(function):
    signature = Tensor(shape=[None, 2, None, None, None], dtype=ms.float32)
    compiled = ms.jit(lambda x: function(x), input_signature=signature)
    for shape in ((2, 2, 4, 5, 6), (3, 2, 7, 6, 5)):
        assert_close(compiled(normal(*shape)), function(normal(*shape)))


def test_channels_last_layers_are_the_others_transposed():
    def layers(data_format, weight):
        return nn.SequentialCell(
            nn.Conv2d(
                2,
                3,
                (2, 3),
                has_bias=True,
                weight_init=weight,
                bias_init=normal(3),
                data_format=data_format,
            ),
            nn.BatchNorm2d(3, data_format=data_format),
            nn.MaxPool2d(2, 1, data_format=data_format),
            nn.AvgPool2d((2, 3), 2, "same", data_format=data_format),
        ).set_train()

    x, weight, last = normal(2, 2, 5, 6), normal(3, 2, 2, 3), (0, 2, 3, 1)
    found = layers("NHWC", weight.transpose(last))(x.transpose(last))
    assert_close(found, layers("NCHW", weight)(x).transpose(last))


def test_only_volumes_count_the_padding_of_same():
    x = ops.arange(6.0)
    assert_close(nn.AvgPool1d(3, 2, "same")(x.reshape(1, 1, 6)), [[[1, 3, 4.5]]])
    assert_close(nn.AvgPool3d((1, 1, 3), 2, "same")(x.reshape(1, 1, 1, 1, 6)).ravel(), [1, 3, 3])


def test_large_integers_are_pooled_exactly():
    x = Tensor(np.int32([[[[2**30 + 1, 2**30]]]]))
    assert ops.max_pool2d(x, (1, 2)).item() == 2**30 + 1


def test_batch_norm_3d_has_the_originals_names_and_loads_the_former_ones():
    net = nn.SequentialCell(nn.BatchNorm3d(2))
    assert [x.name for x in net.trainable_params()] == ["0.bn2d.gamma", "0.bn2d.beta"]
    ms.load_param_into_net(net, {"0.gamma": ms.Parameter(Tensor([2.0, 3.0]))})
    assert net[0].gamma.asnumpy().tolist() == [2, 3]


def test_a_pickled_batch_norm_3d_without_bn2d_still_runs():
    former, x = nn.BatchNorm2d(2, gamma_init=normal(2)), normal(2, 2, 1, 2, 2)
    wanted = former(x[:, :, 0])
    former.__class__ = nn.BatchNorm3d
    assert_close(pickle.loads(pickle.dumps(former))(x)[:, :, 0], wanted)


@pytest.mark.parametrize(("momentum", "share"), [(0.5, 0.75), (None, 1)])
def test_mint_batch_norm_tracks_its_batches(momentum, share):
    norm, x = mint.nn.BatchNorm1d(2, momentum=momentum).set_train(), normal(5, 2)
    names = ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    assert [x.name for x in norm.get_parameters()] == names
    norm(x), norm(x)
    mean, variance = x.asnumpy().mean(0) * share, 1 + (x.asnumpy().var(0, ddof=1) - 1) * share
    assert norm.num_batches_tracked.item() == 2
    assert_close(norm.set_train(False)(x), (x.asnumpy() - mean) / np.sqrt(variance + 1e-5))


def test_mint_batch_norm_without_statistics_always_uses_the_batch():
    norm, x = mint.nn.SyncBatchNorm(2, affine=False, track_running_stats=False), normal(5, 2)
    assert not list(norm.get_parameters())
    assert_close(norm(x), (x - x.mean(0)) / np.sqrt(x.asnumpy().var(0) + 1e-5))


@pytest.mark.parametrize(
    ("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_mint_convolutions_pad_by_their_mode(mode, numpy_mode):
    conv, x = mint.nn.Conv2d(2, 3, (2, 3), padding="same", padding_mode=mode), normal(2, 4, 4)
    padded = Tensor(np.pad(x.asnumpy(), [(0, 0), (0, 1), (1, 1)], numpy_mode))
    assert_close(conv(x), mint.conv2d(padded, conv.weight, conv.bias))


def test_mint_transposed_convolution_takes_an_output_size():
    back, x = mint.nn.ConvTranspose2d(2, 1, 3, stride=2, padding=1), normal(1, 2, 3, 3)
    wanted = ops.conv_transpose2d(x, back.weight, back.bias, 2, 1, (1, 0))
    assert_close(back(x, (1, 1, 6, 5)), wanted)


@pytest.mark.parametrize(
    ("make", "fan_in"),
    [
        (lambda: mint.nn.Linear(25, 40), 25),
        (lambda: mint.nn.Conv1d(10, 40, 5, groups=2), 25),
        (lambda: mint.nn.ConvTranspose2d(4, 40, 2), 160),
        (lambda: nn.BiDense(16, 3, 40), 16),
    ],
)
def test_initial_values_are_uniform_within_the_root_of_the_fan_in(make, fan_in):
    ms.set_seed(1)
    for weight in make().trainable_params():
        assert 0.8 < np.abs(weight.asnumpy()).max() * fan_in**0.5 <= 1


def test_layers_with_weights_apply_their_functions():
    x = normal(2, 4)
    assert_close((layer := mint.nn.Linear(4, 3))(x), ops.dense(x, layer.weight, layer.bias))
    assert_close((layer := nn.BiDense(4, 4, 3))(x, x), ops.bidense(x, x, layer.weight, layer.bias))
    assert_close(mint.nn.LayerNorm(4, bias=False)(x), ops.layer_norm(x, (4,)))
    assert_close(mint.nn.GroupNorm(2, 4)(x), ops.group_norm(x, 2))


@pytest.mark.parametrize("pseudo_random", [False, True])
def test_fractional_windows_cover_the_image_in_near_equal_lengths(pseudo_random):
    ms.set_seed(0)
    pool, seen = ops.FractionalMaxPool([1.0, 1.0, 1.6, 1.0], pseudo_random), set()
    for _ in range(8):
        y, _, borders = (z.asnumpy().ravel() for z in pool(ops.arange(23.0).reshape(1, 1, 23, 1)))
        assert (borders[0], borders[-1], set(np.diff(borders))) == (0, 23, {1, 2})
        assert y.tolist() == (borders[1:] - 1).tolist()
        seen.add(tuple(borders))
    assert len(seen) > 1


def test_fractional_pooling_takes_its_random_samples():
    x, samples = normal(1, 2, 9, 9), ops.sigmoid(normal(1, 2, 2))
    wanted = ops.FractionalMaxPoolWithFixedKsize(2, (4, 4))(x, samples)[0]
    assert_close(nn.FractionalMaxPool2d(2, output_ratio=0.5, _random_samples=samples)(x), wanted)


def test_roi_align_without_a_count_samples_about_once_for_each_pixel():
    x, rois = normal(1, 2, 8, 8), Tensor([[0, 1, 1, 6, 6.0], [0, 2, 2, 5, 5]])
    found = ops.ROIAlign(2, 2, 1.0, 0, 0)(x, rois)
    for region, count in enumerate((3, 2)):
        assert_close(found[region], ops.ROIAlign(2, 2, 1.0, count, 0)(x, rois)[region])


def test_suppression_of_no_boxes_keeps_none():
    assert ops.NMSWithMask()(ops.zeros((0, 5)))[2].shape == (0,)
    assert ops.NonMaxSuppressionV3()(ops.zeros((0, 4)), ops.zeros(0), 3, 0.5, 0.0).shape == (0,)


def test_release_1_lays_columns_out_by_tap():
    x = normal(2, 3, 4, 4)
    found = ops.Im2Col(kernel_size=2, pad_mode="same")(x)
    assert found.shape == (3, 2, 2, 2, 4, 4)
    assert_close(found[:, 0, 0], x.transpose(1, 0, 2, 3))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: ops.conv3d(x, normal(1, 2, 1, 1, 1)), "needs rank 5"),
        (lambda x: ops.conv3d(x[None], normal(1, 2, 1, 1, 1)), "has 1 channels"),
        (lambda x: ops.conv3d(x[None], normal(1, 1, 3, 1, 1)), "window of 3 does not fit"),
        (lambda x: mint.conv2d(x, normal(1, 2, 1, 1), None, 2, "same"), "stride of 1"),
        (lambda x: ops.conv_transpose2d(x, normal(2, 1, 1, 1), output_padding=1), "below the"),
        (lambda x: nn.MaxPool3d((2, 2)), "one integer or three"),
        (lambda x: nn.Conv3d(1, 1, 1, padding=1), "needs pad_mode='pad'"),
        (lambda x: nn.Conv2d(1, 1, 1, data_format="CHWN"), "'data_format' must be one of"),
        (lambda x: ops.max_unpool2d(x, x.int() * 0, 2, output_size=(20, 20)), "within a stride"),
        (lambda x: ops.max_unpool2d(x, x.int() * 0 + 99, 2).asnumpy(), "out of range"),
        (lambda x: ops.fold(x[0], (9, 9), 2), "does not hold"),
        (lambda x: ops.grid_sample(x, x), "no grid"),
        (lambda x: ops.interpolate(x), "exactly one"),
        (lambda x: ops.layer_norm(x, (5,)), "does not end in"),
    ],
)
def test_bad_arguments_are_named(action, message):
    with pytest.raises(Exception, match=rf"test_window_layers.py:\d+: .*{message}"):
        action(normal(1, 2, 4, 4))


def test_a_detector_suppresses_the_boxes_that_overlap():
    boxes = Tensor(np.float32([[0, 0, 9, 9, 0.9], [0, 0, 9, 8, 0.8], [20, 20, 29, 29, 0.7]]))
    assert ops.NMSWithMask(0.5)(boxes)[2].asnumpy().tolist() == [True, False, True]
    assert_close(ops.IOU()(boxes[:, :4], boxes[:1, :4]), [[1, 0.9, 0]])
