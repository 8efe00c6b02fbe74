import numpy as np
import pytest

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Builder
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.execution import resizable

SQUARES = """graph @squares(%x: f32[t,4]) sizes(t = 8) guards(t <= 1000) {
  %y = matmul(%x, %x) {transpose_b = true} : f32[t,t]
  return %y
}"""
TOTAL = """graph @total(%x: f32[t], state %total: f32[]) {
  %sum = reduce_sum(%x) {axes = [0]} : f32[]
  %count = extent() {length = t, dtype = f32} : f32[]
  %mean = div(%sum, %count) : f32[]
  %new = add(%total, %mean) : f32[]
  return %mean, %new -> %total
}"""


@pytest.fixture
def compilations():
    statistics = get_device("cpu").statistics
    before = statistics.graphs_compiled
    return lambda: statistics.graphs_compiled - before


def run_squares(executable, lengths):
    for length in lengths:
        x = np.arange(4 * length, dtype=np.float32).reshape(length, 4) % 7
        np.testing.assert_array_equal(executable.run([x])[0], x @ x.T)


def test_sizes_outside_the_types_or_the_guards_are_refused():
    executable = compile_graph(parse_graph(SQUARES), device="cpu")
    with pytest.raises(OpError, match=r"takes \(f32\[t,4\]\), but was given \(f32\[3,5\]\)"):
        executable.run([np.zeros((3, 5), np.float32)])
    with pytest.raises(OpError, match="needs t <= 1000, but was given t = 1001"):
        executable.run([np.zeros((1001, 4), np.float32)])
    with pytest.raises(OpError, match="but was given"):
        executable.run([np.zeros((3, 4), np.float64)])
    run_squares(executable, [1000])


def test_far_sizes_are_tuned_for_once_their_work_repays_it(compilations, monkeypatch):
    monkeypatch.setattr(resizable, "_FLOPS_TO_REPAY_A_KERNEL", 2.5 * 8 * 200**2)
    executable = compile_graph(parse_graph(SQUARES), device="cpu")
    run_squares(executable, [7, 9, 200, 8, 201, 199, *[10] * 50])
    assert compilations() == 1
    run_squares(executable, [200, 210, 190, 180, 200, 200, 200, 8])
    assert compilations() == 2


def test_a_pass_that_needs_a_number_gets_a_form_for_each(compilations, capsys):
    def scale_by_length(graph, context):
        with Builder(graph):
            graph.results = [graph.results[0] * ops.constant(np.float32(graph.inputs[0].shape[0]))]

    executable = compile_graph(parse_graph(SQUARES), device="cpu", passes=[scale_by_length])
    for length in [*range(1, 11)] * 2:
        (result,) = executable.run([np.ones((length, 4), np.float32)])
        np.testing.assert_array_equal(result, np.full((length, length), 4 * length))
    assert compilations() == 10
    assert capsys.readouterr().err.count("needs a number for t") == 1


def test_a_sunk_loop_takes_its_sizes_from_each_batch(compilations):
    total = State(np.zeros((), np.float32))
    executable = compile_graph(parse_graph(TOTAL), [total], sink=True, device="cpu")
    batches = [[np.full(length, length, np.float32)] for length in (3, 3, 40, 1, 1, 1, 5)]
    with BatchQueue(batches) as queue:
        runs = [executable.run_steps(6, queue) for _ in range(3)]
    assert [(done, float(mean)) for done, (mean,) in runs] == [(2, 3), (1, 40), (3, 1)]
    assert total.read() == 49 and compilations() == 1
