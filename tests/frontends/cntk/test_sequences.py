"""What CNTK's recorded cases cannot show of sequences: compilations, padding, state and faults."""

import re
import runpy
import sys
from pathlib import Path

import cntk as C
import numpy as np
import pytest
from cntk import layers as L
from cntk import sequence
from support.compare import assert_same

from gradloom import frontends
from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.runtime.devices import get_device

RNG = np.random.default_rng(0)


def ragged(*lengths, width=2):
    return [RNG.standard_normal((n, width)).astype(np.float32) for n in lengths]


def steps(width=2, axis="defaultDynamicAxis"):
    return sequence.input_variable(width, needs_gradient=True, sequence_axis=C.Axis(axis))


def loop(body, x):
    h = L.ForwardDeclaration()
    result = body(h) + x
    h.resolve_to(result)
    return result


def compilations():
    return get_device("reference").statistics.graphs_compiled


def test_one_compilation_serves_all_ragged_minibatches_on_two_axes():
    source, target = steps(axis="source"), steps(axis="target")
    attend, cell, memory = L.AttentionModel(2), L.GRU(2), L.Recurrence(L.LSTM(2))(source)
    z = L.Recurrence(C.Function(lambda h, x: cell(h, x + attend(memory, h))))(target)
    trainer, before = (
        C.Trainer(z, C.squared_error(z, target), C.sgd(z.parameters, 1)),
        compilations(),
    )
    for first, second in [((3, 1), (2, 3)), ((2, 2, 2), (4, 1, 2)), ((9, 4, 1, 2), (2, 2, 2, 2))]:
        trainer.train_minibatch({source: ragged(*first), target: ragged(*second)})
        assert trainer.previous_minibatch_sample_count == sum(second)
    assert compilations() - before == 1


def test_only_the_cycle_is_in_the_scan_whatever_the_length():
    z = (L.Recurrence(L.LSTM(3)) >> L.Dense(2))(steps())
    short, long = (frontends.trace(z, np.zeros((2, n, 2), "f")).graph for n in (3, 300))
    assert len(list(short.walk())) == len(list(long.walk()))
    (scan,) = (node for node in long.nodes if isinstance(node.op, ops.Scan))
    assert sum(isinstance(node.op, ops.Matmul) for node in scan.regions[0].nodes) == 1


@pytest.mark.parametrize("backwards", [False, True])
def test_padding_reaches_no_value_and_no_gradient(backwards):
    """The short sequence would overflow if it ran on, and zeros would divide by zero."""
    x, w = steps(), C.parameter(2, init=1)
    step = C.Function(lambda h, v: h * w * v + C.cosine_distance(v, w))
    z = L.Recurrence(step, go_backwards=backwards, initial_state=1)(x)
    batch = [np.full((40, 2), 0.5, "f"), np.full((1, 2), 1e9, "f")]
    assert_same(z.eval({x: batch}), [z.eval({x: [alone]})[0] for alone in batch])
    assert_same(z.grad({x: batch}, [w]), sum(z.grad({x: [alone]}, [w]) for alone in batch))


def test_batch_norm_sees_only_real_steps():
    x, batch = steps(), ragged(6, 1, 2)
    z = L.BatchNormalization()(x)
    normalized = np.concatenate(z.forward({x: batch}, keep_for_backward=z.outputs)[1][z.output])
    np.testing.assert_allclose([normalized.mean(0), normalized.std(0)], [[0, 0], [1, 1]], atol=1e-4)


def test_dropout_in_a_loop_draws_for_each_step_and_again_for_the_gradient():
    x = steps(64)
    z = L.Recurrence(lambda h, v: C.dropout(0 * h + v, 0.5))(x)
    ones = [np.ones((n, 64), "f") for n in (3, 2)]
    grads, values = z.grad({x: ones}, [x], [z])
    assert len({step.tobytes() for step in np.concatenate(values)}) == 5
    assert_same(grads, values)


def test_a_random_condition_is_the_one_that_the_step_sees():
    x = steps(1)
    kept = C.dropout(x, 0.5)
    z = sequence.gather(kept, C.greater(kept, 0))
    for _ in range(2):
        (values,) = z.forward({x: [np.ones((40, 1), "f")]}, None, z.outputs)[1][z.output]
        assert 5 < len(values) < 35 and (values == 2).all()


def test_a_decoder_that_stops_itself_runs_its_loop_once(monkeypatch):
    x, scans, evaluate = steps(), [], ops.Scan.evaluate
    monkeypatch.setattr(ops.Scan, "evaluate", lambda *args: scans.append(1) or evaluate(*args))
    doubled = L.UnfoldFrom(lambda h: h * 2, lambda h: C.greater(h, 5))(C.constant(1), x)
    assert [y.tolist() for y in doubled.eval({x: ragged(6, 2)})] == [[2, 4, 8], [2, 4]]
    assert len(scans) == 2  # The other finds the first step at which it stops.


def test_slices_of_one_width_may_differ_in_length():
    x, batch = steps(), ragged(5, 3)
    both = C.combine(
        [sequence.slice(x, 0, 3), sequence.slice(x, 2, 5), sequence.slice(x, 1, 10**9)]
    )
    expected = [[y[0:3] for y in batch], [y[2:5] for y in batch], [y[1:] for y in batch]]
    for found, wanted in zip(both(batch), expected, strict=True):
        assert_same(found, wanted)


def test_a_state_may_have_a_free_extent():
    x, other = steps(1), steps(1, "other")
    memory = sequence.broadcast_as(sequence.unpack(other, 0, no_mask_output=True), x)
    z = L.Recurrence(C.Function(lambda covered, v: covered + v * memory))(x)
    xs, others = ragged(3, 2, width=1), ragged(4, 4, width=1)
    expected = [a.cumsum(0)[:, None] * b for a, b in zip(xs, others, strict=True)]
    assert_same(z.eval({x: xs, other: others}), expected)


def test_pieces_give_what_the_whole_gives_with_long_delays(device):
    x, whole = steps(), ragged(7, 7)
    z = loop(lambda h: C.tanh(sequence.past_value(h, 1, 3)), x) * sequence.past_value(x, 2, 2)
    pieces = [
        z.eval(({x: [whole[0][a:b], whole[1][c:d]]}, [a == 0, c == 0]))
        for a, b, c, d in [(0, 1, 0, 4), (1, 3, 4, 5), (3, 7, 5, 7)]
    ]
    assert_same([np.concatenate(y) for y in zip(*pieces, strict=True)], z.eval({x: whole}))


class Reversed(C.ops.functions.UserFunction):
    def infer_outputs(self):
        (x,) = self.inputs
        return [C.output_variable(x.shape, x.dtype, x.dynamic_axes)]

    def forward(self, sequences, device=None, outputs_to_retain=None):
        return None, [y[::-1] for y in sequences]

    def backward(self, state, seeds):
        return [y[::-1] for y in seeds]


def test_a_user_function_takes_and_gives_lists_of_sequences():
    x, batch = steps(), ragged(3, 1, 2)
    grads = sequence.first(C.user_function(Reversed([x]))).grad({x: batch})
    assert [y[:, 0].tolist() for y in grads] == [[0, 0, 1], [1], [0, 1]]


def test_a_model_with_a_slice_and_a_loop_can_be_quantized():
    x, batch = steps(), ragged(5, 3)
    z = L.Dense(2)(L.Recurrence(C.plus)(sequence.slice(L.Dense(2)(x), 1, 0)))
    quantized = frontends.quantize(z, batch)
    found, expected = (np.concatenate(f.eval(batch)) for f in (quantized, z))
    assert 0 < np.abs(found - expected).max() < 0.2


FAULTS = {
    "must pass a past_value": lambda x: loop(C.tanh, x),
    "initial state cannot depend": lambda x: loop(lambda h: sequence.past_value(x, h), x),
    "does not support .* inside a recurrence": lambda x: loop(
        lambda h: sequence.last(sequence.past_value(h)), x
    ),
    "leaves no step of sequence 1": lambda x: sequence.slice(x, 2, 0),
    "asks for .* steps": lambda x: sequence.where(sequence.broadcast_as(1e12, x)),
    "asks for nan steps": lambda x: sequence.where(sequence.broadcast_as(np.nan, x)),
    "meet others of different lengths": lambda x: sequence.slice(x, 0, 2) + sequence.slice(x, 1, 3),
    "must take as many and an input": lambda x: L.Recurrence(lambda a, b, v: a + b + v)(x),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_told_at_its_line(message):
    x, errors = steps(), (ValueError, RuntimeError, TypeError, UnsupportedError)
    with pytest.raises(errors, match=rf"test_sequences.py:\d+.*{message}"):
        FAULTS[message](x).eval({x: ragged(4, 2)})


def test_more_sequences_cannot_go_on_than_there_were():
    x = steps()
    z = L.Recurrence(C.plus)(x)
    z.eval({x: ragged(2)})
    with pytest.raises(RuntimeError, match="sequence 1 is to go on, but the last minibatch had 1"):
        z.eval(({x: ragged(2, 2)}, [False, False]))


def test_the_attention_example_learns(monkeypatch, capsys):
    script = Path(__file__).parents[3] / "examples" / "sequences" / "attention.py"
    monkeypatch.setattr(sys, "argv", ["", "--steps", "40", "--longest", "2", "--width", "16"])
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"loss = (\S+)", output)]
    assert losses[-1] < 0.7 * losses[0] and "right answers" in output
