"""Values, array views, and the arrays that variables start from."""

import cntk as C
import numpy as np
import pytest
from scipy import sparse


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_slice_shares_its_view_s_memory():
    view = C.NDArrayView.from_data(counting(3, 4))
    view.slice_view((1, 1), (2,), read_only=False).set_value(-1)
    assert view.asarray()[1].tolist() == [4, -1, -1, 7]
    with pytest.raises(RuntimeError, match="read-only"):
        view.slice_view((0, 0), (2, 2)).set_value(0)
    with pytest.raises(ValueError, match="has no slice"):
        view.slice_view((2, 0), (2, 2))


def test_a_value_keeps_lengths_start_flags_and_sparsity():
    x = C.sequence.input_variable(3, is_sparse=True)
    parts = [sparse.csr_matrix(np.eye(3)[rows]) for rows in ([0, 2], [1])]
    value = C.Value.create(x, parts, seq_starts=[True, False])
    assert (value.shape, value.is_sparse, value.mask.tolist()) == (
        (2, 2, 3),
        True,
        [[2, 1], [1, 0]],
    )
    assert [part.indices.tolist() for part in value.as_sequences(x)] == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("given", "taken"),
    [((3, 2), (3, 2)), ((3,), (3,)), ((4, 4), (4, 4)), ((6,), (2, 3)), ((2, 1, 3), (2, 3))],
)
def test_an_array_of_another_shape_keeps_its_own(given, taken):
    assert C.parameter((2, 3), counting(*given)).shape == taken
    assert C.constant(counting(*given), (2, 3)).shape == taken


def test_doubles_without_a_type_stay_exact_beside_doubles():
    x, exact = C.input_variable(1, np.float64), np.array([1 + 1e-12])
    assert (x * C.parameter(init=exact)).eval(np.ones((1, 1))) == exact


def test_a_constant_may_wait_for_an_input_s_extent():
    x = C.input_variable((C.InferredDimension, C.InferredDimension, 3))
    assert C.splice(C.constant(0, (2, C.InferredDimension, 3)), x, axis=0).shape == (-1, -1, 3)
