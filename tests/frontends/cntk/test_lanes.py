"""Sequences that share a lane of a loop give what they give alone."""

import cntk as C
import numpy as np
import pytest
from cntk import layers as L

from gradloom.frontends.cntk._running.lanes import assign_lanes

RANDOM = np.random.default_rng(0)
LENGTHS = (2, 7, 1, 3, 1, 4, 2)


def test_lanes_never_overlap_and_are_nearly_full():
    for count in (1, 2, 5, 300):
        lengths = RANDOM.integers(1, 40, count).astype(np.int32)
        lanes, first = assign_lanes(lengths)
        cells = np.concatenate(
            [x + lanes * np.arange(n) for x, n in zip(first, lengths, strict=True)]
        )
        assert len(set(cells)) == len(cells) and cells.max() < lanes * lengths.max()
    assert len(cells) > 0.9 * lanes * lengths.max()


def delayed_by_two(x, state):
    loop = C.placeholder(2, x.dynamic_axes)
    y = C.tanh(x + C.sequence.past_value(loop, state, 2) * C.parameter(2, 0.7))
    return y.replace_placeholders({loop: y.output})


LOOPS = {
    "ahead": lambda x, _: L.Recurrence(L.LSTM(2), initial_state=C.parameter(2, 0.3))(x),
    "back": lambda x, state: L.RecurrenceFrom(L.GRU(2), go_backwards=True)(state, x),
    "two steps": delayed_by_two,
}


def feeds():
    steps = [RANDOM.normal(size=(n, 2)).astype(np.float32) for n in LENGTHS]
    return {"x": steps, "state": RANDOM.normal(size=(len(steps), 2)).astype(np.float32)}


def only(y, data, chosen):
    return {x: data[x.name][chosen] for x in y.arguments}


def model(name):
    return LOOPS[name](C.sequence.input_variable(2, name="x"), C.input_variable(2, name="state"))


@pytest.mark.parametrize("name", LOOPS)
def test_values_and_gradients(name):
    y, data = C.sin(model(name)), feeds()
    together, alone = only(y, data, slice(None)), [only(y, data, slice(n, n + 1)) for n in range(7)]
    expected = np.concatenate([y.eval(fed)[0] for fed in alone])
    np.testing.assert_allclose(np.concatenate(y.eval(together)), expected, atol=1e-5)
    first = y.parameters[:1]
    expected = sum(y.grad(fed, first) for fed in alone)
    np.testing.assert_allclose(y.grad(together, first), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["ahead", "two steps"])
def test_each_sequence_goes_on_from_its_own_state(name):
    y, data, more = model(name), feeds(), feeds()
    more["x"].reverse()
    whole = data | {"x": list(map(np.vstack, zip(data["x"], more["x"], strict=True)))}
    expected = [x[n:] for x, n in zip(y.eval(only(y, whole, slice(None))), LENGTHS, strict=True)]
    y.eval(only(y, data, slice(None)))
    found = y.eval((only(y, more, slice(None)), [False] * len(LENGTHS)))
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-5)
