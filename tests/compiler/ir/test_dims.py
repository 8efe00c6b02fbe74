import operator
import pickle
import random

import numpy as np
import pytest

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.assumptions import Assumptions, SizeGuard, TraceAssumptions, broken
from gradloom.compiler.ir.dim_text import parse_dim
from gradloom.compiler.ir.dims import NeedsNumberError, same, substitute, symbol
from gradloom.compiler.ir.sizing import ShapePattern, solve

b, t, h = map(symbol, "bth")


def formula(rng, depth):
    """A function that takes numbers and extents alike."""
    if not depth:
        leaf = rng.choice([0, 1, 2, None])
        number = rng.randint(-9, 9)
        return lambda xs: number if leaf is None else xs[leaf]
    left, right, n = formula(rng, depth - 1), formula(rng, rng.randrange(depth)), rng.randint(1, 8)
    function = rng.choice([operator.add, operator.sub, operator.mul, dims.maximum, dims.minimum])
    return rng.choice(
        [
            lambda xs: function(left(xs), right(xs)),
            lambda xs: function(left(xs), right(xs)),
            lambda xs: left(xs) // n,
            lambda xs: left(xs) % n,
            lambda xs: dims.ceil_div(left(xs), xs[n % 3] + n),
            lambda xs: left(xs) // (xs[n % 3] * n),
        ]
    )


def test_arithmetic_bounds_and_text_agree_with_integers():
    rng = random.Random(0)
    for _ in range(600):
        function = formula(rng, rng.randint(1, 4))
        extent = function([b, t, h])
        low, high = dims.bounds(extent)
        assert same(parse_dim(dims.text(extent)), extent)
        for _ in range(6):
            values = [rng.choice([1, 2, rng.randint(1, 70)]) for _ in range(3)]
            assert substitute(extent, dict(zip("bth", values, strict=True))) == function(values)
            assert low <= function(values) <= high


@pytest.mark.parametrize(
    ("extent", "text"),
    [
        (t * b * 4 // (2 * b), "2*t"),
        ((t * t - 1) // (t + 1), "t-1"),
        (((h + 1) // 2 + 1) // 2, "(h+3)/4"),
        ((4 * h + 2) // 8, "h/2"),
        (-(-h // 4), "(h+3)/4"),
        (h % 2, "h-2*(h/2)"),
        (dims.maximum(2 * (h // 2) - h, 0), "0"),
        (dims.maximum(t, 8), "max(8,t)"),
    ],
    ids=str,
)
def test_normal_form(extent, text):
    assert dims.text(extent) == text


def test_what_the_form_decides_needs_no_sizes():
    assert t > 0 and t + 1 > t and b * t >= 1 and t != b and t < float("inf") and t >= 0.5
    assert isinstance(t, int) and same(pickle.loads(pickle.dumps(t // 2)), t // 2)
    with pytest.raises(NeedsNumberError, match="number for t"):
        assert t < 5


def test_the_compiler_guards_orders_and_cannot_pin():
    with Assumptions({"t": 8}) as assumptions:
        assert t < 512 and t != 8 and dims.hint(2 * t) == 16
        with pytest.raises(NeedsNumberError):
            range(t)
    assert list(map(str, assumptions.guards)) == ["t <= 511"]
    assert broken(assumptions.guards, {"t": 512}) and not broken(assumptions.guards, {"t": 511})


@pytest.mark.parametrize(
    "use", [lambda n: len(range(n)), float, lambda n: np.zeros(n).size, np.sqrt, lambda n: n / 2]
)
def test_the_tracer_pins_what_needs_a_number(use):
    with TraceAssumptions({"t": 9}) as assumptions:
        assert use(t) == use(9)
    assert list(map(str, assumptions.guards)) == ["t == 9"]


def test_the_tracer_guards_equality():
    with TraceAssumptions({"b": 3, "t": 9}) as assumptions:
        assert t != 1 and t == 3 * b and not same(t, 9)
    assert list(map(str, assumptions.guards)) == ["t != 1", "3*b-t == 0"]


@pytest.mark.parametrize(
    ("equations", "replacements", "sizes"),
    [
        ([t - 9], {"t": "9"}, {"b": 8, "h": 22}),
        ([t - b - 1], {"t": "b+1"}, {"b": 8, "h": 22}),
        ([h - 2 * (h // 2)], {"h": "2*h"}, {"b": 8, "t": 9, "h": 11}),
        ([h // 4 - 5], {"h": "22"}, {"b": 8, "t": 9}),
        ([t * t - 81], {"t": "9"}, {"b": 8, "h": 22}),
    ],
)
def test_equalities_are_solved(equations, replacements, sizes):
    solution = solve([SizeGuard(x, "==") for x in equations], {"b": 8, "t": 9, "h": 22})
    assert {name: dims.text(x) for name, x in solution.replacements.items()} == replacements
    assert solution.sizes == sizes


def test_a_pattern_finds_sizes():
    pattern = ShapePattern([(b, 4 * h - 1), (b * h, 3)])
    assert pattern.match([(2, 7), (4, 3)]) == {"b": 2, "h": 2}
    for shapes in ([(2, 8), (4, 3)], [(2, 7), (5, 3)], [(0, 7), (0, 3)], [(2, 7)]):
        assert pattern.match(shapes) is None
