"""The binder's rules, on rows that are made here."""

from typing import Literal

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, mint, ops

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.script.location import ArgumentTypeError
from gradloom.frontends.mindspore._api import binder, spellings
from gradloom.frontends.mindspore._api.overloads import RowError

X = Tensor(np.ones((2, 3), np.float32))


@pytest.fixture
def bound(monkeypatch):
    """Gives the function `f` of some spellings, and the list of what its meaning was given."""
    monkeypatch.setitem(spellings.SPELLINGS, "ops", {})
    given = []

    def meaning(
        x: Value,
        axis: Integers = (0,),
        dtype: DType | None = None,
        mode: Literal["up", "down"] = "up",
    ) -> Value:
        given.append((axis, dtype, mode))
        return x + 1

    def bind(text, **options):
        spellings.expose(meaning, ops=text, **options)
        return binder._function(spellings.SPELLINGS["ops"]["f"], __name__), given

    return bind


def test_arguments_reach_the_meaning_in_the_form_that_it_declares(bound):
    f, given = bound("f(input, dim=None, mode='up', *, dtype=None)")
    f(X), f(X, Tensor([1, 0]), "DOWN", dtype=ms.int8), f(input=X, axis=1)
    assert given == [((0,), None, "up"), ((1, 0), DType.I8, "down"), ((1,), None, "up")]


def test_a_parameter_that_the_meaning_lacks_is_refused_unless_it_has_its_default(bound):
    f, given = bound("f(x, order='C', sorted=True)", hints="sorted")
    f(X, "C", False)
    with pytest.raises(UnsupportedError, match=r"test_binder.py:\d+: .* f with order='F'"):
        f(X, "F")
    assert len(given) == 1


def test_guards_tell_overloads_apart(bound):
    f, given = bound(
        "f(x, axis: int); f(x, mode: str); f(x, down: bool) -> mode='down'", hints="down"
    )
    f(X, 1), f(X, "up"), f(X, True)
    assert given == [((1,), None, "up"), ((0,), None, "up"), ((0,), None, "down")]
    with pytest.raises(TypeError, match="'axis' must be int, not float, or in another form"):
        f(X, 1.5)


@pytest.mark.parametrize(("release", "mode"), [("1", "up"), ("2", "down")])
def test_the_release_decides_only_where_both_take_the_call(bound, monkeypatch, release, mode):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", release)
    f, given = bound("1: f(x, axis=0); 2: f(x, *, dtype=None) -> mode='down'")
    f(X), f(X, 1), f(X, dtype=ms.bool_)
    assert [call[2] for call in given] == [mode, "up", "down"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(X, colour=1), "f: got an unexpected keyword argument 'colour'"),
        (lambda f: f(X, dim=1, axis=1), "f: one argument is given twice among dim, axis"),
        (lambda f: f([1.0]), "f needs a tensor, not list"),
        (lambda f: f(), "f: missing a required argument: 'input'"),
    ],
)
def test_a_call_that_does_not_fit_names_the_function(bound, call, message):
    with pytest.raises(TypeError, match=message):
        call(bound("f(input, dim=0)")[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.tril(X, (1,)), r"tril: 'offset' must be one integer, not \(1,\)"),
        (lambda: ops.diff(X, 1.5), "diff: '\\w+' must be an integer, not 1.5"),
        (lambda: ops.eye((2, 3)), r"eye: 'rows' must be one integer, not \[2, 3\]"),
        (lambda: ops.rand_like(2), "rand_like needs a tensor, not int"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, message):
    with pytest.raises(ArgumentTypeError, match=message):
        call()


def test_a_whole_float_serves_as_an_integer_and_a_tensor_as_an_order():
    assert ops.diff(X, 2.0).shape == (2, 1)
    assert ops.norm(X, Tensor(1)).item() == 2


def test_a_row_that_leaves_out_an_operand_is_an_error(bound):
    with pytest.raises(RowError, match="nothing matches x"):
        bound("f(axis=0)")[0]()


def test_an_in_place_result_must_have_the_shape_of_a_parameter():
    row = Parameter(np.ones(3, np.float32))
    with pytest.raises(ValueError, match=r"f32\[2,3\] cannot be stored in f32\[3\]"):
        row.add_(X)
    assert row.tolist() == [1, 1, 1]


def test_a_namespace_does_not_borrow_from_the_one_above_it():
    assert hasattr(mint, "abs") and not hasattr(mint.linalg, "abs")
    assert ms.nn.layer.activation.ReLU is ms.nn.ReLU and ops.operations.Abs is ops.Abs
