"""Free extents, and axes that are seen to change, are compiled for once."""

import cntk as C
import numpy as np
import onnx
import pytest
from cntk import layers as L
from support.compare import assert_same
from support.onnx_runtime import input_shape, run_model

from gradloom.runtime.devices import get_device
from gradloom.runtime.system import settings

RNG = np.random.default_rng(0)
FREE = (2, C.FreeDimension, C.FreeDimension)
FILTER = RNG.standard_normal((2, 2, 3, 3)).astype(np.float32)
BOXES = np.float32([[0, 0, 3, 4], [1, 2, 5, 5]])


def data(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def compilations(device="reference"):
    return get_device(device).statistics.graphs_compiled


def average(x, **options):
    return C.pooling(x, C.AVG_POOLING, (3, 3), (2, 2), **options)


FUNCTIONS = {
    "strided": lambda x: C.convolution(
        C.constant(FILTER), x, (2, 2, 2), auto_padding=[False, True]
    ),
    "transposed": lambda x: C.convolution_transpose(C.constant(FILTER), x, (2, 2, 2)),
    "max": lambda x: C.pooling(x, C.MAX_POOLING, (3, 3), (2, 2), auto_padding=[True]),
    "ceil": lambda x: C.pooling(x, C.MAX_POOLING, (2, 2), (2, 2), ceil_out_dim=True),
    "average": average,
    "padded average": lambda x: average(x, auto_padding=[True]),
    "global": lambda x: L.GlobalMaxPooling()(x) + L.GlobalAveragePooling()(x),
    "mirror": lambda x: C.pad(x, [(0, 0), (2, 9), (1, 3)], C.ops.REFLECT_PAD),
    "symmetric": lambda x: C.pad(x, [(0, 0), (9, 1), (0, 2)], C.ops.SYMMETRIC_PAD),
    "slice": lambda x: C.slice(C.slice(x, 1, 1, -1, -2), 2, -3, 0),
    "mean": lambda x: C.softmax(C.reshape(x - C.reduce_mean(x, [1, 2]), (2, -1))),
    "boxes": lambda x: C.roipooling(x, C.constant(BOXES), C.MAX_POOLING, (2, 2), 1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_free_extent_is_a_symbol_at_once(name, tmp_path):
    def value_and_gradient(x, y, array):
        state, found = y.forward({x: array}, [y.output], {y.output})
        (value,) = found.values()
        return [value, y.backward(state, {y.output: np.cos(value)}, {x})[x]]

    free = C.input_variable(FREE, needs_gradient=True)
    model, counts = FUNCTIONS[name](free), []
    model.save(str(tmp_path / "model.onnx"), C.ModelFormat.ONNX)
    exported = onnx.load(tmp_path / "model.onnx")
    assert input_shape(exported) == ["batch", 2, "h", "w"]
    for size in ((11, 9), (8, 14), (12, 12), (7, 6)):
        array, fixed = data(3, 2, *size), C.input_variable((2, *size), needs_gradient=True)
        expected = value_and_gradient(fixed, FUNCTIONS[name](fixed), array)
        before = compilations()
        assert_same(value_and_gradient(free, model, array), expected)
        counts.append(compilations() - before)
        assert_same(run_model(exported, array), expected[:1])
    assert counts == [2, 0, 0, 0]


def test_mirrored_padding_is_numpys():
    for mode, name in ((C.ops.REFLECT_PAD, "reflect"), (C.ops.SYMMETRIC_PAD, "symmetric")):
        y = C.pad(C.input_variable(C.FreeDimension), [(7, 4)], mode)
        for array in (data(1, 1), data(1, 2), data(1, 5)):
            assert (y.eval(array)[0] == np.pad(array[0], (7, 4), name)).all()


def trainer_and_feed():
    steps, label = C.sequence.input_variable(3), C.input_variable(2)
    pooled = C.sequence.reduce_sum(C.tanh(steps)) + C.sequence.last(steps)
    scores = L.Dense(2, init=FILTER[0, :, 0].T.copy())(L.BatchNormalization()(pooled))
    loss = C.cross_entropy_with_softmax(scores, label)
    trainer = C.Trainer(scores, loss, C.sgd(scores.parameters, 0.1))
    return trainer, lambda rows: {steps: rows, label: np.eye(2)[np.arange(len(rows)) % 2]}


def test_counts_of_ragged_sequences_and_steps_are_symbols(device, monkeypatch):
    batches = [[data(n + m, 3) for m in range(1, n)] for n in (4, 9, 3, 7, 12, 5)]

    def trained():
        (trainer, feed), before = trainer_and_feed(), compilations(device)
        for rows in batches:
            trainer.train_minibatch(feed(rows))
        held = [*trainer.model.parameters, *trainer.model.constants]
        return [x.value for x in held], compilations(device) - before

    found, count = trained()
    monkeypatch.setattr(
        "gradloom.frontends.common.tracing.symbols.TraceSymbols.argument_shapes",
        lambda _, shapes, free: shapes,
    )
    expected, static_count = trained()
    assert (count, static_count) == (1, len(batches))
    assert_same(found, expected)


class Doubling(C.ops.functions.UserFunction):
    def infer_outputs(self):
        (x,) = self.inputs
        return [C.output_variable(x.shape, x.dtype, x.dynamic_axes)]

    def forward(self, x, device=None, outputs_to_retain=None):
        return None, 2 * x

    def backward(self, state, seed):
        return 2 * seed


def test_a_user_function_serves_any_batch(device):
    x = C.input_variable(2, needs_gradient=True)
    y, before = C.user_function(Doubling([x * x])), compilations(device)
    for array in (data(size, 2) for size in (3, 4, 5, 6)):
        assert_same([y.eval(array), y.grad({x: array})], [2 * array * array, 4 * array])
    assert compilations(device) - before == 6


def test_a_broken_guard_is_explained_by_its_line(monkeypatch, capsys):
    monkeypatch.setenv(settings.EXPLAIN_RECOMPILES, "1")
    y = C.squeeze(C.input_variable((2, C.FreeDimension)))
    assert [y.eval(data(1, 2, n)).shape for n in (3, 4, 1)] == [(1, 2, 3), (1, 2, 4), (1, 2)]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.count("test_sizes.py") == 2 and "this line relies on t != 1" in line


def test_a_fault_in_the_shapes_is_told_in_numbers():
    first, second = (C.input_variable(C.FreeDimension) for _ in range(2))
    with pytest.raises(ValueError, match=r"f32\[1,3\], f32\[1,4\]"):
        (first + second).eval({first: data(1, 3), second: data(1, 4)})
