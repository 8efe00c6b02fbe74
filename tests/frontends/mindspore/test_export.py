import sys

import mindspore as ms
import numpy as np
import onnx
import pytest
from mindspore import Parameter, Tensor, nn, ops
from mindspore.train.quant import quant
from support.compare import assert_same
from support.onnx_runtime import fused_op_counts, input_shape, op_counts, run_model
from support.symbolic_networks import Detector, Transformer

from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends import quantize, to_int8


class Net(nn.Cell):
    def __init__(self, function, **cells):
        super().__init__()
        self.function = function
        for name, cell in cells.items():
            setattr(self, name, cell)

    def construct(self, *inputs):
        return self.function(self, *inputs)


def conv(cin, cout, kernel=3, activation="relu", **options):
    return nn.Conv2dBnAct(cin, cout, kernel, has_bn=True, activation=activation, **options)


def resnet():
    def forward(net, x):
        x = net.pool(net.stem(x))
        x = ops.relu(net.body(x) + net.shortcut(x))
        return ops.softmax(net.head(x.mean((2, 3))))

    return Net(
        forward,
        stem=conv(4, 8, 5, has_bias=True),
        pool=nn.MaxPool2d(3, 2, "same"),
        body=nn.SequentialCell(conv(8, 4, 1), conv(4, 4, stride=2), conv(4, 16, 1, None)),
        shortcut=conv(8, 16, 1, None, stride=2),
        head=nn.Dense(16, 5),
    )


def mobilenet():
    body = conv(4, 12, 1, "relu6"), conv(12, 12, 3, "relu6", group=12), conv(12, 4, 1, None)
    head = nn.AvgPool2d(3, 2, "same"), nn.Flatten(), nn.Dropout(0.5), nn.DenseBnAct(64, 5)
    return Net(
        lambda net, x: net.head(x + net.body(x)),
        body=nn.SequentialCell(*body),
        head=nn.SequentialCell(*head),
    )


def shuffle():
    def forward(net, x):
        n, c, h, w = x.shape
        x = x.reshape(n * c // 2, 2, h * w).transpose(1, 0, 2).reshape(2, -1, c // 2, h, w)
        return ops.concat((x[0], net.branch(x[1])), 1)[:, ::-1, 1::2]

    return Net(forward, branch=conv(2, 2))


def squeeze_and_excite():
    def forward(net, x):
        gate = net.gate(net.pool(x).view(x.shape[0], -1))
        return net.swish(net.norm(x)) * gate[:, :, None, None]

    gate = nn.SequentialCell(nn.Dense(4, 2), nn.GELU(), nn.Dense(2, 4), nn.HSigmoid())
    return Net(forward, pool=nn.AvgPool2d(8), gate=gate, norm=nn.BatchNorm2d(4), swish=nn.HSwish())


def unet():
    def forward(net, x):
        skip = net.down(x)
        low = net.pool(skip)
        joined = ops.concat((skip, net.up(low), ops.ResizeNearestNeighbor((8, 8))(low)), 1)
        return net.out(joined), ops.Argmax(1)(joined)

    up = nn.Conv2dTranspose(6, 3, 3, 2, has_bias=True)
    return Net(forward, down=conv(4, 6), pool=nn.MaxPool2d(2, 2), up=up, out=nn.Conv2d(15, 2, 1))


def with_random_weights(net):
    rng = np.random.default_rng(0)
    for name, parameter in net.parameters_and_names():
        if name.endswith(("gamma", "variance")):
            values = rng.uniform(0.5, 1.5, parameter.shape)
        else:
            values = rng.normal(0, np.prod(parameter.shape[1:] or 16) ** -0.5, parameter.shape)
        parameter.set_data(Tensor(values, ms.float32))
    return net


def images(batch):
    return np.random.default_rng(batch).standard_normal((batch, 4, 8, 8)).astype(np.float32)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(net, *arrays, **options):
    ms.export(net, *map(Tensor, arrays), file_name="net", file_format="ONNX", **options)
    return onnx.load("net.onnx")


def assert_agree(model, net, *arrays):
    expected = net(*map(Tensor, arrays))
    expected = expected if isinstance(expected, tuple) else [expected]
    assert_same(run_model(model, *arrays), [x.asnumpy() for x in expected])


@pytest.mark.parametrize(
    ("build", "wanted", "unwanted"),
    [
        (resnet, "Conv Gemm MaxPool GlobalAveragePool Softmax", "BatchNormalization Mul Div Exp"),
        (mobilenet, "Conv Clip AveragePool Gemm", "BatchNormalization Mul"),
        (shuffle, "Transpose Slice Concat", "BatchNormalization"),
        (squeeze_and_excite, "GlobalAveragePool BatchNormalization", "ReduceSum"),
        (unet, "Conv ConvTranspose", "BatchNormalization"),
    ],
)
def test_a_network_runs_at_other_batch_sizes(build, wanted, unwanted, capsys):
    net = with_random_weights(build())
    model = exported(net, images(1))
    assert capsys.readouterr().err == ""
    assert input_shape(model) == ["batch", 4, 8, 8]
    assert set(wanted.split()) <= set(op_counts(model))
    assert not set(unwanted.split()) & set(op_counts(model))
    layers = [x for x in model.graph.node if x.op_type in ("Gemm", "ConvTranspose")]
    assert all(len(layer.input) == 3 for layer in layers), "a bias was left outside its layer"
    for batch in (1, 2, 7):
        assert_agree(model, net, images(batch))


def test_embeddings_with_a_mask_and_an_input_without_a_batch_axis():
    def forward(net, words, mask, scale):
        vectors = net.norm(net.table(words)) * mask[:, :, None]
        attention = ops.softmax(ops.matmul(vectors, vectors.transpose(0, 2, 1)) * scale)
        return net.head(ops.matmul(attention, vectors))

    def inputs(batch):
        words = np.random.default_rng(batch).integers(0, 20, (batch, 6), np.int32)
        return words, (words > 3).astype(np.float32), np.float32([0.3])

    cells = {"table": nn.Embedding(20, 8), "norm": nn.LayerNorm((8,)), "head": nn.Dense(8, 3)}
    net = with_random_weights(Net(forward, **cells))
    assert_agree(exported(net, *inputs(2)), net, *inputs(9))


@pytest.mark.parametrize(
    "function",
    [
        lambda _, x: x - x.mean(0),
        lambda _, x: ops.concat((x, ops.zeros((x.shape[0], 1, 8, 8), ms.float32)), 1),
        lambda _, x: x.sum((1, 2, 3)) + ops.arange(x.shape[0]).astype(ms.float32),
        lambda _, x: ops.concat((x, x))[::2],
        lambda _, x: x.sum((1, 2, 3)) + Tensor(np.arange(len(x)), ms.float32),
        lambda _, x: x[1:],
        lambda _, x: x[::-1],
        lambda _, x: x * x.shape[0] ** -0.5,
    ],
)
def test_what_depends_on_the_batch_follows_it(function):
    assert_agree(exported(Net(function), images(3)), Net(function), images(6))


@pytest.mark.parametrize(
    "function",
    [
        lambda _, x: x.reshape(4, 256),
        lambda _, x: x * float(np.sqrt(len(x))),
        lambda _, x: ops.tanh(x) if x.shape[0] == 4 else ops.relu(x),
    ],
)
def test_anything_else_keeps_the_batch_fixed(function, capsys):
    model = exported(Net(function), images(4))
    assert "takes only batches of 4" in capsys.readouterr().err
    assert input_shape(model) == [4, 4, 8, 8]
    assert_agree(model, Net(function), images(4))


def test_a_batch_that_the_code_would_treat_otherwise_is_refused(capsys):
    net = Net(lambda _, x: x[1:] if x.shape[0] < 9 else x)
    model = exported(net, images(4))
    assert "batch <= 8" in capsys.readouterr().err
    assert_agree(model, net, images(8))
    with pytest.raises(Exception, match="needs batch <= 8"):
        run_model(model, images(9))


def free(*shape, dtype=ms.float32):
    return Tensor(shape=list(shape), dtype=dtype)


def test_a_transformer_takes_any_batch_and_length():
    net = with_random_weights(Transformer())
    ms.export(net, free(None, None, dtype=ms.int32), file_name="net", file_format="ONNX")
    model = onnx.load("net.onnx")
    assert input_shape(model) == ["batch", "t"]
    for shape in ((1, 1), (3, 8), (2, 2), (8, 16), (1, 100)):
        assert_agree(model, net, np.random.default_rng(0).integers(0, 16, shape, np.int32))


def test_a_detector_takes_the_image_sizes_that_set_inputs_leaves_free():
    net = with_random_weights(Detector()).set_train(False)
    net.set_inputs(free(None, 3, None, None))
    model = exported(net, np.zeros((1, 3, 96, 80), np.float32))
    assert input_shape(model) == ["batch", 3, "h", "w"]
    for shape in ((1, 3, 96, 80), (2, 3, 71, 130), (3, 3, 65, 65)):
        assert_agree(model, net, np.random.default_rng(0).standard_normal(shape, np.float32))


def test_a_free_axis_whose_length_is_needed_is_an_error_with_its_line():
    net = Net(lambda _, x: sum(x[:, n] for n in range(x.shape[1])))
    with pytest.raises(UnsupportedError, match=r"test_export.py:\d+.*axis 1 of input 0 cannot"):
        ms.export(net, free(None, None), file_name="net", file_format="ONNX")


class Halving(nn.Cell):
    def construct(self, x):
        while x.abs().max() > 1:
            x = x * 0.5
        if x.sum() > 0:
            return ops.tanh(x).reshape(x.shape[0], -1)
        return (x - 1).reshape(x.shape[0], -1)


def test_branches_and_loops_depend_on_the_data():
    model = exported(Halving(), images(2))
    assert {"If", "Loop"} <= set(op_counts(model))
    for x in (images(5), -images(5), images(1) / 100):
        assert_agree(model, Halving(), x)


def test_each_cell_keeps_its_mode():
    net = with_random_weights(resnet()).set_train()
    net.stem.set_train(False)
    before = [(cell.training, cell.phase) for _, cell in net.cells_and_names()]
    model = exported(net, images(2))
    assert [(cell.training, cell.phase) for _, cell in net.cells_and_names()] == before
    assert_agree(model, net.set_train(False), images(3))


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"file_name": "a", "file_format": "MINDIR", "quant_mode": "AUTO"}, "a.onnx"),
        ({"file_name": "new/a.air"}, "new/a.onnx"),
        ({"file_name": "a.geir", "file_format": "GEIR"}, "a.onnx"),
    ],
)
def test_other_formats_become_onnx(options, path, tmp_path, capsys):
    assert ms.export is ms.train.export is ms.train.serialization.export
    ms.export(nn.ReLU(), Tensor(images(1)), **options)
    assert f"the model is in {path}" in capsys.readouterr().err
    assert [x for x in tmp_path.rglob("*") if x.is_file()] == [tmp_path / path]
    assert_agree(onnx.load(path), nn.ReLU(), images(2))


@pytest.mark.parametrize(
    "options",
    [
        {"file_format": "TFLITE"},
        {"file_name": ""},
        {"quant_mode": "?"},
        {"mean": -1},
        {"std_dev": 0},
    ],
)
def test_a_bad_argument_is_refused_by_name(options):
    with pytest.raises(ValueError, match=rf"test_export.py:\d+: {next(iter(options))}"):
        ms.export(nn.ReLU(), Tensor(images(1)), **{"file_name": "net", **options})


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda net, x: ms.grad(net.pool)(x), "the op 'max_unpool'"),
        (lambda _, x: x * float(x.asnumpy().max()), "Python reads a tensor's value"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_the_old_file(function, named, tmp_path):
    (tmp_path / "net.onnx").write_text("old")
    net = Net(function, pool=nn.MaxPool2d(2)).set_train()
    with pytest.raises(UnsupportedError, match=rf"test_export.py:\d+.*{named}"):
        exported(net, images(1))
    assert net.training
    assert (tmp_path / "net.onnx").read_text() == "old"


def test_an_assignment_to_a_parameter_is_noticed(capsys):
    def count(net, x):
        ops.assign_add(net.calls, 1.0)
        return x * net.calls

    model = exported(Net(count, calls=Parameter(Tensor(2.0))), images(1))
    assert "cannot remember" in capsys.readouterr().err
    assert_same(run_model(model, images(2)), [images(2) * 3])


def test_a_missing_onnx_package_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "gradloom.compiler.export", raising=False)
    with pytest.raises(UnsupportedError, match=r"pip install 'gradloom\[onnx\]'"):
        ms.export(nn.ReLU(), Tensor(images(1)), file_name="net")


def trained_with_quantizers(**options):
    layers = [conv(4, 8, 3, "relu6"), nn.MaxPool2d(2, 2), conv(8, 8, group=8), conv(8, 4, 1, None)]
    net = with_random_weights(nn.SequentialCell(*layers, nn.Flatten(), nn.DenseBnAct(64, 10)))
    net = quant.convert_quant_network(net, **options).set_train()
    for _ in range(2):
        net(Tensor(images(16)))
    return net.set_train(False)


@pytest.mark.parametrize("bn_fold", [True, False])
def test_a_quantized_network_keeps_its_grids(bn_fold, tmp_path):
    net = trained_with_quantizers(
        bn_fold=bn_fold, per_channel=(True, False), symmetric=(True, False)
    )
    quant.export(net, Tensor(images(1)), file_name="net", mean=120, std_dev=32)
    model, x = onnx.load("net.onnx"), images(50)
    expected = net(Tensor(np.clip(np.rint(x * 32), -120, 135) / 32)).asnumpy()
    step = np.diff(np.unique(expected)).min()
    # A bias is rounded to i32, which now and then moves a result to the next level.
    levels_apart = np.rint(np.abs(run_model(model, x)[0] - expected) / step)
    assert levels_apart.max() <= 2 and levels_apart.mean() < 0.5
    if bn_fold:
        fused = fused_op_counts(model, tmp_path)
        assert (fused["QLinearConv"], fused["QGemm"], fused["Conv"]) == (3, 1, 0)


@pytest.mark.parametrize(
    ("quant_mode", "quantized"),
    [(None, False), ("NONQUANT", False), ("AUTO", True), ("QUANT", True)],
)
def test_quant_mode_decides_on_the_input_quantizer(quant_mode, quantized, capsys):
    model = exported(trained_with_quantizers(), images(1), quant_mode=quant_mode)
    readers = [node.op_type for node in model.graph.node if "input" in node.input]
    assert readers == ["QuantizeLinear" if quantized else "Conv"]
    assert ("clip the input to [-1, 0.996]" in capsys.readouterr().err) == quantized


@pytest.mark.parametrize("build", [resnet, mobilenet, squeeze_and_excite])
def test_a_network_quantized_by_structure_agrees_in_all_three_forms(build):
    x = images(32)
    net = quantize(with_random_weights(build()), Tensor(x))
    on_integers = to_int8(net, Tensor(x))
    for source in (net, on_integers):
        model = exported(source, images(1))
        assert input_shape(model)[0] == "batch" and op_counts(model)["QuantizeLinear"] > 1
        (found,) = run_model(model, x)
        for expected in (net(Tensor(x)).asnumpy(), on_integers(Tensor(x)).asnumpy()):
            assert np.linalg.norm(found - expected) < np.linalg.norm(expected) / 255
