import cntk as C
import numpy as np
import pytest
from cntk import layers as L
from cntk.layers.typing import Signature, Tensor

from gradloom.compiler.errors import UnsupportedError
from gradloom.runtime.devices import get_device
from gradloom.runtime.system import settings

RNG = np.random.default_rng(0)


def data(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def test_a_signature_orders_the_arguments():
    model = L.Dense(3)

    @C.Function
    @Signature(label=Tensor[3], image=Tensor[(2, 2)])
    def criterion(label, image):
        scores = model(image)
        return C.cross_entropy_with_softmax(scores, label), C.classification_error(scores, label)

    assert [(x.name, x.shape) for x in criterion.arguments] == [("label", (3,)), ("image", (2, 2))]
    assert model.W.shape == (2, 2, 3)
    losses, errors = criterion(np.eye(3, dtype="f"), data(3, 2, 2)).values()
    assert losses.shape == errors.shape == (3, 1)


def test_parameters_are_listed_before_an_input_gives_them_shapes():
    model = L.Sequential([L.Dense(4), C.relu, L.Dense(2)])
    before = model.parameters
    model.update_signature(5)
    assert before == model.parameters
    assert [p.shape for p in before] == [(4, 2), (2,), (5, 4), (4,)]
    assert model(data(3, 5)).shape == (3, 2)


def test_the_earliest_layer_modules():
    from cntk.blocks import Block, Placeholder, default_options, identity
    from cntk.models import For, LayerStack, Sequential

    hole = Placeholder()
    with default_options(init=1, activation=None):
        doubled = Block(hole * 2, "Double", "twice", make_block=True)
        stack = LayerStack(2, lambda: L.Dense(2))
        model = Sequential([identity, doubled, stack, For(range(1), lambda n: L.Dense(1))])
    y = model(C.ops.input(3))
    assert y.eval(np.ones((1, 3), "f")) == [[24]]
    assert y.find_by_name("twice").op_name == "Double"


def test_named_outputs_and_a_block_round_a_loss():
    x, hole = C.input(2), C.placeholder()
    loss = C.as_block(C.reduce_sum(hole * hole), [(hole, x + 1)], "Energy", "energy")
    both = C.Function.NamedOutput(loss=loss, metric=x * 2)
    assert [y.name for y in both.outputs] == ["loss", "metric"]
    assert both.eval({x: [[1, 2]]})[both.outputs[0]] == [13]


def test_numpy_arguments_and_types():
    with C.default_options(dtype=np.float16):
        x = C.cast(C.input_variable((1, 4, 4)), dtype=np.float16)
        y = L.Convolution((2, 2), 1, strides=np.array([2, 2]), init=1)(x) - np.ones((1, 2, 2))
    assert y.dtype == np.float32
    assert (y.eval([np.ones((1, 4, 4))] * 2) == np.full((2, 1, 2, 2), 3)).all()
    assert C.reduce_mean(C.parameter(init=np.float32([1, 3]))).eval() == 2


def test_variables_compare_by_identity():
    x, w = C.input_variable(2), C.parameter(2, name="conv.W")
    y = x * w
    assert x in [None, w, x] and x not in {w, None} and w.uid != x.uid
    assert type(y) is C.Function and isinstance(y.output, C.Variable)
    assert y.find_by_name("conv.W") is w


def test_a_clone_takes_its_placeholders_in_graph_order():
    a, b = C.input_variable(2), C.input_variable(2)
    twin = (a - b).clone("freeze", {b: C.placeholder(), a: C.placeholder()}).clone("clone")
    first, second = C.input_variable(2), C.input_variable((1, 2))
    y = twin(first, second)
    assert (y.eval({first: [[5, 5]], second: [[[1, 2]]]}) == [[[4, 3]]]).all()


def test_free_extents_follow_the_data():
    image = C.input_variable((1, C.FreeDimension, C.FreeDimension))
    y = L.MaxPooling(2 * (2,), strides=2)(L.Convolution((3, 3), 2, pad=True)(image))
    assert y.shape == (2, -3, -3)
    assert [y.eval(data(1, 1, n, 6)).shape for n in (4, 9)] == [(1, 2, 2, 3), (1, 2, 4, 3)]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: C.ops.native_user_function("op", []), "native user functions"),
        (lambda: C.ops.register_native_user_function("op", "a", "b"), "native user functions"),
        (lambda: C.lattice_sequence_with_softmax, "cntk.lattice_sequence_with_softmax"),
        (lambda: L.BatchNormalization(blend_time_constant=5), "blend_time_constant"),
    ],
)
def test_what_is_missing_is_named_with_its_line(call, named):
    with pytest.raises(UnsupportedError, match=rf"test_functions.py:\d+.*{named}"):
        call()


def test_fifty_minibatch_sizes_generate_machine_code_at_most_three_times(monkeypatch, tmp_path):
    monkeypatch.setenv(settings.DEVICE, "cpu")
    image, label = C.input_variable((3, 10, 10)), C.input_variable(7)
    features = [L.Convolution((3, 3), 9, pad=True), L.BatchNormalization(map_rank=1), C.relu]
    head = [L.MaxPooling((2, 2), strides=2), L.Dropout(0.2), L.Dense(7)]
    scores = L.Sequential(features + head)(image)
    criterion = C.cross_entropy_with_softmax(scores, label), C.classification_error(scores, label)
    trainer = C.Trainer(scores, criterion, C.momentum_sgd(scores.parameters, 0.01, 0.9))
    statistics, generated = get_device("cpu").statistics, []
    for size in range(50, 0, -1):
        before = statistics.kernels_compiled
        trainer.train_minibatch({image: data(size, 3, 10, 10), label: np.eye(7)[[0] * size]})
        generated += [size] * (statistics.kernels_compiled > before)
    assert 1 <= len(generated) <= 3, generated


def test_new_dynamic_axes_are_numbered_as_in_cntk():
    axes = [C.Axis.new_unique_dynamic_axis(name) for name in ("turn", "turn", "turn1", "turn")]
    assert [axis.name for axis in axes] == ["turn", "turn1", "turn11", "turn2"]
    assert axes[0] == C.Axis("turn") != axes[1]
    assert C.Axis.new_unique_dynamic_axis(C.Axis("given").name).name == "given1"


def test_with_signature_gives_the_types():
    @C.Function.with_signature(Tensor[2], Tensor[1])
    def scaled(x, factor):
        return x * factor

    assert [(x.name, x.shape) for x in scaled.arguments] == [("x", (2,)), ("factor", (1,))]
    assert scaled([[1, 2]], factor=[[3]]).tolist() == [[3, 6]]


@pytest.mark.parametrize("make", [C.tanh, lambda x: L.Dense(2)(x)])
def test_custom_attributes_are_cloned_and_saved(make, tmp_path):
    notes = {"labels": ["a", "b"], "limits": {"low": -3, "high": 2.5}, "final": True}
    model = make(C.input_variable(2))
    model.custom_attributes = notes
    model.clone("clone").save(tmp_path / "model")
    assert C.load_model(tmp_path / "model").custom_attributes == notes


def test_a_convolution_of_one_rank_has_its_own_defaults_and_arguments():
    x = C.input_variable((1, 4, 4))
    with C.default_options_for(L.ConvolutionTranspose2D, pad=True, output_shape=(8, 8)):
        assert L.ConvolutionTranspose2D(3, 2, strides=2)(x).shape == (2, 8, 8)
    with pytest.raises(TypeError, match=r"Convolution2D: .*'size'"):
        L.Convolution2D(3, 2, size=1)
