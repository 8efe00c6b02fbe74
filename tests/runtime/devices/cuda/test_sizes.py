"""A symbolic graph's kernels are compiled once, and serve every size."""

import numpy as np
import pytest
from support import emulator
from support.compare import assert_same, interpret
from support.emulator.machine import calls
from support.random_symbolic import symbolic_case

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.sizing import specialized
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cuda import device

emulated = pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
STEP = """graph @step(%x: f32[t,4], state %total: f32[]) sizes(t = 5) {
  %scores = matmul(%x, %x) {transpose_b = true} : f32[t,t]
  %sum = reduce_sum(%scores) {axes = [0, 1]} : f32[]
  %count = extent() {length = t*t, dtype = f32} : f32[]
  %mean = div(%sum, %count) : f32[]
  %new = add(%total, %mean) : f32[]
  return %scores, %new -> %total
}"""


def step(cuda, **options):
    state = State(np.zeros((), np.float32))
    return compile_graph(parse_graph(STEP), [state], device=cuda, **options), state


def rows(length):
    return np.ones((length, 4), np.float32)


@pytest.mark.parametrize(("seed", "layer"), [(1, "convolution"), (4, "convolution"), (2, "matmul")])
def test_a_layer_and_its_gradients(cuda, seed, layer):
    case, statistics = symbolic_case(seed, layer=layer), get_device(cuda).statistics
    graph = case.graph
    held = dict(zip(graph.params, case.arguments(graph.sizes), strict=True))
    executable = compile_graph(graph, [State(held[x]) for x in graph.state_params], device=cuda)
    compiled = statistics.graphs_compiled
    for sizes in case.trial_sizes(3):
        given = dict(zip(graph.params, case.arguments(sizes), strict=True))
        expected = interpret(specialized(graph, sizes), list(given.values()))
        found = executable.run([given[x] for x in graph.inputs])
        assert_same(found, expected[: len(found)], graph)
    assert statistics.graphs_compiled == compiled


@emulated
def test_a_graph_is_captured_for_each_recent_size(cuda, monkeypatch):
    monkeypatch.setattr(device, "_MOST_PROGRAMS", 2)
    executable, launches = step(cuda)[0], []
    for length in (5, 3, 5, 3, 2, 4, 5):
        calls.clear()
        assert (executable.run([rows(length)])[0] == np.full((length, length), 4)).all()
        launches.append(calls["graph launch"])
    assert launches == [0, 0, 1, 1, 0, 0, 0]


def test_a_sunk_loop_follows_lengths_that_outgrow_its_plan(cuda):
    (executable, state), lengths = step(cuda, sink=True), [5, 5, 1, 90, 90, 90, 7]
    with BatchQueue([rows(length)] for length in lengths) as queue:
        done = [executable.run_steps(9, queue) for _ in range(3)]
        done.append(executable.run_steps(1, queue))
    assert [(count, len(last)) for count, (last,) in done] == [(2, 5), (1, 1), (3, 90), (1, 7)]
    assert state.read() == 4 * len(lengths)


@emulated
def test_a_size_that_is_too_large_leaves_the_others_usable(cuda):
    executable, _ = step(cuda)
    with pytest.raises(GradloomError, match="bytes of GPU memory"):
        executable.run([rows(100_000)])
    assert executable.run([rows(6)])[0].sum() == 144


def test_a_check_and_a_dump(cuda, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("GRADLOOM_DUMP_IR", str(tmp_path))
    step(cuda, check=True)[0].run([rows(3)])
    assert "checked @step at t = 3" in capsys.readouterr().err
    assert "m=t, n=t, k=4" in next(tmp_path.glob("*/kernels.txt")).read_text()
