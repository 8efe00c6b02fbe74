"""`load_model` of ONNX, against ONNX Runtime. CNTK 2.7 exported the fixtures."""

from pathlib import Path

import cntk as C
import numpy as np
import onnx
import pytest
from cntk import layers as L
from cntk import sequence as S
from support.onnx_runtime import run_model, session

from gradloom.compiler.errors import GradloomError, UnsupportedError

FIXTURES = Path(__file__).parent / "fixtures"
ONNX = C.ModelFormat.ONNX


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def loaded(model):
    return C.load_model(model.SerializeToString(), format=ONNX)


def written(body, takes="float[2, 3, 5, 4] x", gives="float[a, b, c, d] y", opset=18, **stored):
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} g ({takes}) => ({gives}) {{ {body} }}")
    arrays = (onnx.numpy_helper.from_array(np.asarray(x), key) for key, x in stored.items())
    model.graph.initializer.extend(arrays)
    return model


@pytest.mark.parametrize("name", ["conv", "lstm", "gru", "delays"])
def test_what_cntk_exported_has_static_axes_only(name):
    path = FIXTURES / f"{name}_from_cntk.onnx"
    model = C.load_model(path, format=ONNX)
    (x,) = model.arguments
    assert x.name == "x" and not x.dynamic_axes and not model.parameters
    data = normal(*(5 if n == C.FreeDimension else n for n in x.shape))
    (expected,) = session(onnx.load(path)).run(None, {"x": data})
    np.testing.assert_allclose(model.eval({x: data}), expected, atol=1e-5)


def test_a_batch_axis_comes_back_and_a_new_layer_trains_on_top(tmp_path):
    layers = [L.Convolution2D((3, 3), 2, pad=True), C.elu, L.MaxPooling((2, 2), strides=2)]
    features = L.Sequential([*layers, L.Dense(3)])(C.input_variable((1, 4, 4), name="image"))
    model = C.combine([C.alias(features, "features"), C.softmax(features, name="chances")])
    model.save(tmp_path / "m.onnx", ONNX)
    again = C.load_model(tmp_path / "m.onnx", format=ONNX)
    assert repr(again.arguments) == repr(model.arguments)
    assert repr(again.outputs) == repr(model.outputs)
    for count in 1, 2, 5:
        images = normal(count, 1, 4, 4)
        found, expected = again.eval(images), model.eval(images)
        for ours, theirs in zip(again.outputs, model.outputs, strict=True):
            np.testing.assert_allclose(found[ours], expected[theirs], atol=1e-6)

    head = L.Dense(1, init=0)(again.find_by_name("features"))
    trainer = C.Trainer(head, C.squared_error(head, 1), C.sgd(head.parameters, 0.5))
    trainer.train_minibatch({head.arguments[0]: images})
    np.testing.assert_allclose(head.W.value[:, 0], features.eval(images).mean(0), atol=1e-6)


def test_sequences_come_back_as_static_axes_and_export_again(tmp_path):
    x = S.input_variable(2)
    model = L.Recurrence(L.GRU(3), go_backwards=True)(x + S.past_value(x))
    model.save(tmp_path / "m.onnx", ONNX)
    again = C.load_model(tmp_path / "m.onnx", format=ONNX)
    again.save(tmp_path / "again.onnx", ONNX)
    for shape in (4, 2, 2), (3, 1, 2):
        steps = normal(*shape)
        expected = np.stack(model.eval(steps.swapaxes(0, 1)), 1)
        np.testing.assert_allclose(again.eval(steps), expected, atol=1e-6)
        (found,) = run_model(onnx.load(tmp_path / "again.onnx"), steps)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(UnsupportedError, match="from ONNX in CNTK's format"):
        again.save(tmp_path / "m.model")


def test_an_input_without_a_batch_is_exported_with_its_own_shape(tmp_path):
    table, x = C.input_variable((2, 3), dynamic_axes=[]), C.input_variable(2)
    C.combine([C.times(x, table), table + 1]).save(tmp_path / "m.onnx", ONNX)
    model, data = onnx.load(tmp_path / "m.onnx"), [normal(2, 3), normal(4, 2)]
    product, total = run_model(model, *data)
    np.testing.assert_allclose(product, data[1] @ data[0], atol=1e-6)
    np.testing.assert_array_equal(total, data[0] + 1)


BRANCH = """s = ReduceSum<keepdims = 0>(x) c = Less(s, edge)
    y = If(c) <then_branch = a () => (float[2, 3, 5, 4] p) { p = Add(x, s) },
               else_branch = b () => (float[2, 3, 5, 4] q) { q = Neg(x) }>"""
LOOP = """y = Loop(most, go, x) <body = a (int64 i, bool c, float[2, 3, 5, 4] v)
    => (bool d, float[2, 3, 5, 4] w) { d = Less(i, last) w = Add(v, x) }>"""
GRAPHS = {
    "branch taken": written(BRANCH, edge=np.float32(99)),
    "branch passed": written(BRANCH, edge=np.float32(-99)),
    "loop to its limit": written(LOOP, most=2, go=True, last=9),
    "loop that stops": written(LOOP, most=9, go=True, last=3),
    "early softmax": written("y = Softmax<axis = 2>(x)", opset=11),
    "early attributes": written(
        """a = Pad<pads = [0, 1, 0, 2, 0, 0, 1, 0], mode = "reflect">(x) b = Clip<max = 0.5>(a)
        y = Slice<starts = [1], ends = [-1], axes = [2]>(b)""",
        opset=9,
    ),
    "backwards": written("y = Slice(x, a, b, c, d)", a=[-1], b=[-(2**63)], c=[2], d=[-2]),
    "shape arithmetic": written(
        "s = Shape(x) h = Div(s, by) t = Mul(h, times) y = Reshape(x, t)",
        by=[1, 1, 1, 2],
        times=[2, 1, 1, 1],
    ),
    "same padding": written(
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 1], group = 3>(x, w, b)',
        w=normal(6, 1, 2, 2),
        b=normal(6),
    ),
    "transposed": written(
        "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 0]>(x, w)",
        w=normal(3, 2, 3, 3),
    ),
    "places of maxima": written(
        """m, i = MaxPool<kernel_shape = [2, 3], strides = [2, 2], pads = [0, 1, 0, 0],
        ceil_mode = 1>(x) y = Cast<to = 1>(i)"""
    ),
    "local response": written("y = LRN<size = 3, alpha = 0.5>(x)"),
    "quantized": written(
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        s=np.float32([0.01, 0.1, 1]),
        z=np.uint8([3, 100, 255]),
    ),
    "scattered": written(
        'y = ScatterElements<axis = 3, reduction = "add">(x, i, x)',
        i=np.arange(120).reshape(2, 3, 5, 4) % 3 - 1,
    ),
    "both ways": written(
        """r = Reshape(x, s)
        y = GRU<direction = "bidirectional", hidden_size = 2, linear_before_reset = 1>(r, w, h, b)
        """,
        s=[0, 0, -1],
        w=normal(2, 6, 20),
        h=normal(2, 6, 2),
        b=normal(2, 12),
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_ops_mean_what_they_do_in_onnx_runtime(name):
    x = normal(2, 3, 5, 4)
    (expected,) = run_model(GRAPHS[name], x)
    np.testing.assert_allclose(loaded(GRAPHS[name]).eval(x), expected, atol=1e-5)


def test_bfloat16_rounds_inside_a_model():
    model = loaded(written("h = Cast<to = 16>(x) y = Cast<to = 1>(h)", "float[2] x", "float[2] y"))
    assert model.eval(np.float32([257, 1.5])).tolist() == [256, 1.5]


def with_weights_outside():
    model = written("y = Add(x, w)", w=normal(4))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    return model


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (written("y = Det(x)"), "does not support the ONNX Det 'y'"),
        (written("y = Relu<consumed_inputs = [1]>(x)"), "the attribute 'consumed_inputs'"),
        (written("y = ArgMax<select_last_index = 1>(x)"), "select_last_index=1"),
        (written("s = Cast<to = 7>(x) y = Reshape(x, s)"), "depends on the data"),
        (written("y = Add(x, nothing)"), "is damaged.*nothing"),
        (with_weights_outside(), "weights that lie in other files"),
        (onnx.ModelProto(), "is not an ONNX model"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(model, reason, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(GradloomError, match=f"bad.onnx.*{reason}"):
        C.load_model(tmp_path / "bad.onnx", format=ONNX)


def test_a_file_cut_anywhere_says_so():
    content = (FIXTURES / "gru_from_cntk.onnx").read_bytes()
    for length in [*range(1, len(content), 37), len(content) - 1]:
        with pytest.raises(GradloomError, match="the model is cut short"):
            C.load_model(content[:length], format=ONNX)
