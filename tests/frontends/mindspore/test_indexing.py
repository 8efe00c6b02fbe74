"""What the samples of gathers, scatters and lookups cannot say: errors, state and odd operands."""

import mindspore as ms
import numpy as np
import onnx
import pytest
from mindspore import Parameter, Tensor, mint, nn, ops
from support.onnx_runtime import run_model

from gradloom.compiler.errors import GradloomError

pytestmark = pytest.mark.usefixtures("release_2")


def floats(data):
    return Tensor(np.array(data, np.float32))


def ints(data):
    return Tensor(np.array(data, np.int32))


def table(rows=3, columns=2):
    return floats(np.arange(1, rows * columns + 1).reshape(rows, columns))


REFUSED = {
    "ScatterMul: an index": lambda x: ops.scatter_mul(x, ints([3]), table(1)),
    "TensorScatterMax: an index": lambda x: ops.tensor_scatter_max(x, ints([[-1]]), table(1)),
    "IndexAdd: an index": lambda x: x.index_add(0, ints([3]), table(1)),
    "IndexFill: an index": lambda x: x.index_fill(1, ints([2]), 0),
    "UnsortedSegmentMax: an id": lambda x: ops.unsorted_segment_max(x, ints([0, 1, 2]), 2),
    "one_hot: an index": lambda x: mint.nn.functional.one_hot(ints([2]), 2),
    "need shape": lambda x: ops.scatter_update(x, ints([0, 1]), table(1, 3)),
    "batch_dims=1": lambda x: ops.gather(x, ints([[0], [1]]), 1, 1),
    "more elements": lambda x: x.masked_scatter(x > 0, floats([1])),
    "ascends": lambda x: ops.SegmentSum()(x, ints([1, 0, 1])),
    "must be integers": lambda x: ops.gather_nd(x, floats([[0]])),
    "no axis": lambda x: ops.gather(x[0, 0], ints([0]), 0),
    "'reduction' must be": lambda x: x.scatter_(0, ints([[0]]), 1.0, reduce="mean"),
    "not a permutation": lambda x: ops.InvertPermutation()((0, 2)),
    "'padding_idx' is 3": lambda x: ops.embedding(ints([0]), x, 3),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_operands_are_refused(message):
    with pytest.raises(GradloomError, match=message):
        REFUSED[message](table())


def test_only_the_assigning_forms_change_their_operand():
    weight, row = Parameter(table(), "weight"), floats([[10, 10]])
    mint.index_add(weight, 0, ints([0]), row)
    weight.scatter_mul(ints([[0]]), row)
    ops.inplace_add(weight, row, 0)
    assert weight.tolist() == table().tolist()
    first = ops.index_add(weight, ints([0]), row, 0)
    ops.scatter_nd_max(weight, ints([[1]]), row)
    assert type(first) is Tensor and first.tolist() == [[11, 12], [3, 4], [5, 6]]
    assert weight.tolist() == [[11, 12], [10, 10], [5, 6]]


def test_an_unchecked_index_adds_nothing():
    x = ops.index_add(table(), ints([7, 1]), table(2), 0, check_index_bound=False)
    assert x.tolist() == [[1, 2], [6, 8], [5, 6]]


def test_select_gives_a_view():
    x = table()
    mint.select(x, 1, 0).fill_(0)
    assert x.tolist() == [[0, 2], [0, 4], [0, 6]]


@pytest.mark.parametrize("word", ["update", "add", "mul", "div", "max"])
def test_no_indices_change_nothing(word, device):
    scatter = ms.jit(lambda *operands: getattr(ops, f"tensor_scatter_{word}")(*operands))
    found = scatter(table(), ints(np.zeros((0, 1))), floats(np.zeros((0, 2))))
    assert found.tolist() == table().tolist()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8", "bool_"])
def test_scatters_keep_narrow_types(dtype, device):
    def scatters(x, ids, new):
        words = ["update", "add", "mul", "max", "min"]
        return [getattr(ops, f"tensor_scatter_{word}")(x, ids, new) for word in words]

    dtype = getattr(ms, dtype)
    found = ms.jit(scatters)(Tensor([2, 5], dtype), ints([[0], [0]]), Tensor([3, 0], dtype))
    for x, first in zip(found, [0, 5, 0, 3, 0], strict=True):
        assert (x.dtype, x.tolist()) == (dtype, Tensor([first, 5], dtype).tolist())


def test_updates_may_multiply_beyond_the_type():
    found = ops.tensor_scatter_div(floats([1e30]), ints([[0], [0]]), floats([1e25, 1e25]))
    assert found.item() == pytest.approx(1e-20, abs=0, rel=1e-6)


def rearranged(x, ids):
    """Of (t, 3) and (t,), with ids below 3."""
    column = ids[:, None]
    return (
        ops.gather(x, column, 1, 1),
        ops.tensor_scatter_update(x, column, x * 2),
        ops.tensor_scatter_max(x, column, -x),
        ops.tensor_scatter_mul(x, column, x),
        x.scatter(1, column, x),
        x.index_fill(0, ids, 7),
        ops.unsorted_segment_min(x, ids, 3),
    )


def operands(length):
    random = np.random.RandomState(length)
    return floats(random.standard_normal((length, 3))), ints(random.randint(0, 3, length))


def test_one_graph_serves_every_length(device, compilations):
    compiled = ms.jit(rearranged, input_signature=[
        Tensor(shape=[None, 3], dtype=ms.float32), Tensor(shape=[None], dtype=ms.int32)
    ])  # fmt: skip
    for length in (5, 9, 40):
        given = operands(length)
        for found, wanted in zip(compiled(*given), rearranged(*given), strict=True):
            np.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), rtol=1e-6)
    assert compilations() == 1


def test_scatters_are_exported(tmp_path):
    class Net(nn.Cell):
        def construct(self, x, ids):
            return rearranged(x, ids)

    given = operands(6)
    ms.export(Net(), *given, file_name=str(tmp_path / "net"), file_format="ONNX")
    results = run_model(onnx.load(tmp_path / "net.onnx"), *(x.asnumpy() for x in given))
    for found, wanted in zip(results, rearranged(*given), strict=True):
        np.testing.assert_allclose(found, wanted.asnumpy(), rtol=1e-6)


def test_an_embeddings_gradient_skips_padding_and_divides_by_uses():
    layer = mint.nn.Embedding(4, 2, padding_idx=-1, scale_grad_by_freq=True)
    ids, scales = ints([0, 3, 0, 1]), floats([[1], [5], [2], [7]])
    assert layer(ids).tolist() == layer.weight[ids].tolist() and not layer.weight[3].any()
    (grad,) = ms.grad(lambda: layer(ids) * scales, None, [layer.weight])()
    assert grad[:, 0].tolist() == [1.5, 7, 0, 0]


def test_max_norm_rescales_the_rows_that_are_looked_up():
    layer = mint.nn.Embedding(3, 2, max_norm=1.0, _weight=floats([[3, 4], [0.3, 0.4], [6, 8]]))
    (grad,) = ms.grad(layer, None, [layer.weight])(ints([0, 1, 0]))
    np.testing.assert_allclose(layer.weight.asnumpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert grad[:, 0].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("operator", "first"), [("SUM", [-8, -10]), ("MEAN", [-2, -2.5]), ("MAX", [1, 2])]
)
def test_fields_are_merged_without_their_padding(operator, first):
    layer = nn.MultiFieldEmbeddingLookup(3, 2, 3, table(), operator=operator)
    ids, weights = ints([[0, 1, 2], [2, 2, 0]]), floats([[1, -3, 0], [0, -1, 0]])
    found = layer(ids, weights, ints([[0, 0, 1], [2, 2, 0]]))
    assert found.tolist() == [[first, [0, 0], [0, 0]], [[0, 0], [0, 0], [-5, -6]]]


@pytest.mark.parametrize("run", [lambda f: f, ms.jit])
def test_a_nested_list_indexes_an_axis_with_each_member(run):
    def pick(x, rows):
        changed = x.copy()
        changed[[rows, rows]] = 0
        return x[[rows, [1, 0]]], x[[slice(1), 1]], x[[[0], [1], [2]]].shape, changed

    pairs, corner, shape, changed = run(pick)(table(), ints([0, 1]))
    assert (pairs.tolist(), corner.tolist(), shape) == ([2, 3], [2], (3, 1, 2))
    assert changed.tolist() == [[0, 2], [3, 0], [5, 6]]


def test_under_release_1_a_nested_list_indexes_the_first_axis(monkeypatch):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "1")
    assert table()[[[0, 1], [1, 0]]].shape == (2, 2, 2)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.s_[::0], "step cannot be 0"),
        (np.s_[:1.5], "a slice needs integers"),
        (Tensor(False), "cannot be indexed by False"),
    ],
)
def test_a_bad_subscript_is_named(key, message):
    with pytest.raises(GradloomError, match=message):
        table()[key]


def test_a_tilde_negates_a_mask_of_any_type():
    x = table(2, 1)
    assert x[~ints([0, 1])].tolist() == x[~floats([0, 3])].tolist() == [[1]]
