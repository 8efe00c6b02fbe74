"""What `compile_graph` and its executables promise, on every device."""

import numpy as np
import pytest

from gradloom.compiler.errors import CheckError, GradloomError, OpError, UnsupportedError
from gradloom.compiler.ir import print_graph
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import DEVICE_NAMES, get_device
from gradloom.runtime.system import settings


@pytest.fixture(params=DEVICE_NAMES)
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else request.param


def adder(batch=2):
    """Adds a batch's sum to the state, and returns the state as it was."""
    return parse_graph(f"""graph @adder(%x: f32[{batch}], state %total: f32[]) {{
      %sum = reduce_sum(%x) {{axes = [0]}} : f32[]
      %new = add(%total, %sum) : f32[]
      return %total, %new -> %total
    }}""")


def zero():
    return State(np.zeros((), np.float32))


def ones(count):
    return [np.ones(count, np.float32)]


def test_graphs_share_state_and_results_are_copies(device):
    total = zero()
    two, three = (compile_graph(adder(n), [total], device=device) for n in (2, 3))
    results = [two.run(ones(2)), three.run(ones(3)), two.run(ones(2))]
    assert [result.item() for (result,) in results] == [0, 2, 5]
    assert total.read() == 7


def test_writing_state_needs_no_compilation(device):
    graph, total, statistics = adder(), zero(), get_device(device).statistics
    text, before = print_graph(graph), statistics.graphs_compiled
    executable = compile_graph(graph, [total], device=device)
    total.write(np.array(10, np.float32))
    assert executable.run(ones(2))[0] == 10
    assert statistics.graphs_compiled == before + 1
    assert print_graph(graph) == text


def test_a_sunk_loop_stops_at_its_count_or_at_another_shape(device):
    total = zero()
    two, one = (compile_graph(adder(n), [total], sink=True, device=device) for n in (2, 1))
    with BatchQueue([ones(2)] * 5 + [ones(1)]) as queue:
        calls = [(two, 0), (two, 3), (two, 9), (one, 1)]
        results = [loop.run([np.int64(steps)], queue) for loop, steps in calls]
    assert [(ran.item(), last.item()) for ran, last in results] == [(0, 0), (3, 4), (2, 8), (1, 10)]
    assert total.read() == 11


def test_a_sunk_loop_without_data_is_an_error(device):
    loop = compile_graph(adder(), [zero()], sink=True, device=device)
    with pytest.raises(UnsupportedError, match="dataset queue"):
        loop.run([np.int64(1)])
    with BatchQueue([ones(2)]) as queue, pytest.raises(GradloomError, match="no more batches"):
        loop.run([np.int64(2)], queue)


def test_a_failed_check_names_its_line_and_the_executable_runs_again(device):
    graph = parse_graph("""graph @main(%ok: bool[]) {
      check(%ok) {message = "bad label"} loc("train.py":9)
      return %ok
    }""")
    executable = compile_graph(graph, device=device)
    with pytest.raises(CheckError, match=r"train\.py:9: bad label"):
        executable.run([np.array(False)])
    assert executable.run([np.array(True)])[0]


def test_inputs_must_have_the_compiled_types():
    executable = compile_graph(adder(), [zero()], device="reference")
    with pytest.raises(OpError, match=r"@adder takes \(f32\[2\]\), but was given \(f32\[3\]\)"):
        executable.run(ones(3))


def test_state_must_match_and_be_distinct():
    with pytest.raises(OpError, match=r"has state \(f32\[\]\), but was given \(\)"):
        compile_graph(adder(), device="reference")
    graph = parse_graph("graph @main(state %a: f32[], state %b: f32[]) { return }")
    with pytest.raises(OpError, match="one State for two parameters"):
        compile_graph(graph, [zero()] * 2, device="reference")


def test_the_device_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv(settings.DEVICE, "abacus")
    with pytest.raises(
        UnsupportedError, match="no device 'abacus'; choose from cpu, cuda, reference"
    ):
        compile_graph(adder(), [zero()])
