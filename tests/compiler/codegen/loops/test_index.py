import random

import pytest

from gradloom.compiler.codegen.loops.index import (
    Atom,
    Index,
    Lane,
    Quotient,
    Scaled,
    flatten,
    inside,
    never,
    unflatten,
)
from gradloom.compiler.ir.dims import from_terms, substitute, symbol


class Counter(Atom):
    def __init__(self, low, high):
        self.low, self.high = low, high

    @property
    def bounds(self):
        return self.low, self.high


def evaluate(index, values):
    def atom_value(atom):
        if isinstance(atom, Quotient):
            return evaluate(atom.dividend, values) // substitute(atom.divisor, values)
        if isinstance(atom, Scaled):
            scale = substitute(from_terms({atom.factors: 1}), values)
            return scale * (atom_value(atom.atom) if atom.atom else 1)
        return values[atom]

    return index.constant + sum(atom_value(atom) * n for atom, n in index.terms.items())


@pytest.mark.parametrize("seed", range(40))
def test_simplification_keeps_the_value_and_bounds_hold(seed):
    rng = random.Random(seed)
    atoms = [Counter(rng.choice([0, 0, -5]), rng.choice([0, 3, 15, 1000])) for _ in range(3)]
    samples = [{atom: rng.randint(*atom.bounds) for atom in atoms} for _ in range(20)]
    pool = [(Index.of(atom), [sample[atom] for sample in samples]) for atom in atoms]
    steps = [
        lambda a, b, n: a + b,
        lambda a, b, n: a * n + b,
        lambda a, b, n: a - n,
        lambda a, b, n: a // n,
        lambda a, b, n: a // -n,
        lambda a, b, n: a % n,
    ]
    for _ in range(25):
        step, n = rng.choice(steps), rng.choice([1, 2, 3, 4, 6, 16, 32, 48])
        (a, a_values), (b, b_values) = rng.choices(pool, k=2)
        index = step(a, b, n)
        expected = [step(x, y, n) for x, y in zip(a_values, b_values, strict=True)]
        assert [evaluate(index, sample) for sample in samples] == expected
        assert index.bounds[0] <= min(expected) and max(expected) <= index.bounds[1]
        pool.append((index, expected))


def test_coordinates_flatten_back_to_the_index():
    flat, shape = Index.of(Counter(0, 10**9)), (8, 7, 1, 12)
    assert flatten(unflatten(flat, shape), shape) == flat


def test_lanes_stay_adjacent_only_if_vectors_do_not_straddle_rows():
    lane = Lane(16, Index.of(16))
    element = Index.of(Counter(0, 10**9)) * 16 + Index.of(lane)
    assert (element % 64).lane_step(lane) == 1
    assert (element // 64).lane_step(lane) == 0
    assert (element % 24).lane_step(lane) is None


def test_guards_that_bounds_decide():
    counter = Index.of(Counter(0, 7))
    assert inside(counter, 8) == ()
    assert inside(counter - 1, 8) == (counter - 1,)
    assert never(inside(counter + 8, 8))


@pytest.mark.parametrize("seed", range(20))
def test_extents_may_be_factors_and_divisors(seed):
    rng = random.Random(seed)
    atoms = [Counter(rng.choice([0, -5]), rng.choice([3, 1000])) for _ in range(2)]
    sizes = {name: rng.choice([1, 2, 7, 40]) for name in "hw"}
    values = {atom: rng.randint(*atom.bounds) for atom in atoms} | sizes
    h, w = map(symbol, "hw")
    pool = [(Index.of(atom), values[atom]) for atom in atoms]
    steps = [lambda a, b, n: a * n + b, lambda a, b, n: a - n, lambda a, b, n: a // n]
    steps += [lambda a, b, n: a % n]
    for _ in range(15):
        step, n = rng.choice(steps), rng.choice([2, 16, h, w, 32 * w, h * w, w + 2, (h + 1) // 2])
        (a, x), (b, y) = rng.choices(pool, k=2)
        index, expected = step(a, b, n), step(x, y, substitute(n, sizes))
        assert evaluate(index, values) == expected
        assert index.bounds[0] <= expected <= index.bounds[1]
        pool.append((index, expected))


def test_symbolic_coordinates_flatten_back_to_the_index():
    flat, shape = Index.of(Counter(0, 10**9)), (8, symbol("h") + 1, symbol("w"), 12)
    assert flatten(unflatten(flat, shape), shape) == flat
