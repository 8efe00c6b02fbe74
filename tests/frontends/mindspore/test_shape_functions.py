"""What the samples of creation, reshaping, joining and padding cannot say."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Tensor, mint, nn, ops

from gradloom.compiler.errors import GradloomError

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
EMPTY = np.zeros((0, 3), np.float32)


def test_numpy_takes_its_own_keywords():
    causal = mnp.triu(mnp.ones((3, 3)), k=1)
    assert causal.tolist() == np.triu(np.ones((3, 3)), 1).tolist()
    assert mnp.tril(causal.T, k=-2).tolist() == np.eye(3, k=-2).tolist()
    assert mnp.tile(a=causal, reps=2).shape == mnp.swapaxes(x=mnp.eye(6, 3), axis1=0, axis2=1).shape


def test_pythons_types_have_32_bits_in_numpy():
    assert [mnp.zeros(1, kind).dtype for kind in (int, float)] == [ms.int32, ms.float32]


@pytest.mark.parametrize(
    "call",
    [
        lambda np, x: np.roll(x, (1, 2), (0, 1)),
        lambda np, x: np.flip(x),
        lambda np, x: np.flip(x, ()),
        lambda np, x: np.rot90(x, 2),
        lambda np, x: np.tile(x, (2, 0)),
        lambda np, x: np.repeat(x, (1, 0, 2), 1),
        lambda np, x: np.stack(np.array_split(x, [1, 2], 1)),
        lambda np, x: np.concatenate((x, x), None),
        lambda np, x: np.diagonal(x, 5),
        lambda np, x: np.diagflat(x, -1),
        lambda np, x: np.triu(x, -1),
        lambda np, x: np.pad(x, ((0, 0), (7, 4)), "reflect"),
        lambda np, x: np.pad(x, 1, constant_values=(1, 2)),
        lambda np, x: np.vander(np.ravel(x), 0),
        lambda np, x: np.linspace(x, 9, 0),
    ],
)
@pytest.mark.parametrize("array", [MATRIX, EMPTY], ids=["matrix", "empty"])
def test_corner_cases_agree_with_numpy(call, array):
    found, wanted = call(mnp, Tensor(array)), call(np, array)
    assert (found.shape, found.tolist()) == (wanted.shape, wanted.tolist())


def test_an_empty_axis_splits_into_one_part():
    assert [x.shape for x in (*ops.split(Tensor(EMPTY), 2), *Tensor(EMPTY).chunk(2))] == [
        (0, 3)
    ] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.arange(0, 4, 0), "step of a range cannot be 0"),
        (lambda x: ops.linspace(0, 1, 2.5), "must be an integer, not 2.5"),
        (lambda x: x.split([1.5, 0.5]), "must be an integer, not 1.5"),
        (lambda x: ops.eye(-1), "cannot be negative"),
        (lambda x: ops.shape([1]), "shape needs a tensor, not list"),
        (lambda x: ops.concat([]), "at least one tensor"),
        (lambda x: ops.stack([x, 1]), "stack needs a tensor, not int"),
        (lambda x: ops.flatten(x, start_dim=1, end_dim=0), "after their end"),
        (lambda x: ops.movedim(x, (0, 0), (0, 1)), "an axis is repeated"),
        (lambda x: ops.split(x, [1, 1], 1), "do not make up axis 1"),
        (lambda x: ops.chunk(x, 0), "must be at least 1"),
        (lambda x: ops.Unstack(0, 3)(x), "does not have 3 parts"),
        (lambda x: mnp.split(x, 2, 1), "does not split into 2 parts"),
        (lambda x: mint.repeat_interleave(x, 2, 0, output_size=3), "make 4 elements, not 3"),
        (lambda x: ops.repeat_interleave(x, (1, 2), 1), "2 counts are given for axis 1"),
        (lambda x: ops.roll(x, (1, 1, 1), (0, 1)), "3 shifts are given for 2 axes"),
        (lambda x: ops.pixel_shuffle(x[None], 2), "not a multiple of 4"),
        (lambda x: ops.pad(x, (1, 1, 1)), "comes in pairs"),
        (lambda x: ops.pad(x, (-2, -2)), "4 elements cannot be cropped"),
        (lambda x: nn.ConstantPad1d((1, 1, 1, 1), 0)(x), "at most 2 widths"),
        (lambda x: mnp.pad(x, 1, "median"), "'mode' must be one of"),
        (lambda x: ops.matrix_diag_part(x, 3, 0), "has no diagonals 3 to 3"),
        (lambda x: ops.matrix_set_diag(x, x), r"have shape \[2\]"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(GradloomError, match=f"test_shape_functions.py.*{message}"):
        call(Tensor(MATRIX))


def test_an_empty_vector_joins_any_shape():
    assert mint.cat([ops.zeros(0), ops.ones((2, 3))], 1).shape == (2, 3)


def test_sum_to_size_keeps_an_axis_that_has_a_symbol():
    total = ms.jit(
        lambda x: x.sum_to_size(3, 1), input_signature=Tensor(shape=[None, None], dtype=ms.float32)
    )
    assert total(ops.ones((3, 2))).tolist() == [[2], [2], [2]]
