"""A training step with scans, through everything that takes a graph besides the CPU device."""

import random

import numpy as np
import pytest
from support import emulator
from support.compare import assert_same, interpret, random_arguments, run_on, trace
from support.emulator.machine import calls
from support.onnx_runtime import input_shape, op_counts, run_model
from support.scans import CASES, with_gradients

from gradloom.compiler import ops
from gradloom.compiler.checking.simulation import Ranks
from gradloom.compiler.errors import CheckError, MismatchError
from gradloom.compiler.export import Traced, to_onnx
from gradloom.compiler.ir import Builder, DType, TensorType, verify
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import symbol
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.compiler.ir.types import CHANNELS_LAST
from gradloom.compiler.passes.rewrite import RuleSet
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime import DEFAULT_PASSES, BatchQueue, State, compile_graph
from gradloom.runtime.devices.cuda import command_list
from gradloom.runtime.system import profile, settings
from gradloom.tools.inspection.diff import diff_graphs
from gradloom.tools.inspection.page.picture import Painter
from gradloom.tools.inspection.summary import summarize


def network(name, length=None, *, training=True):
    """Without a length, that is the symbol t."""
    function, shapes = CASES[name]
    with Assumptions(sizes := {} if length else {"t": 5}) as assumptions:
        types = [TensorType(DType.F32, shape) for shape in shapes(length or symbol("t"))]
        graph = trace(lambda *operands: function(ops.scan, *operands), *types)
        graph = with_gradients(graph) if training else graph
    graph.sizes, graph.guards = sizes, tuple(assumptions.guards)
    return graph


def assert_serves_lengths(run, name, lengths, *, training=True):
    for length in lengths:
        static = network(name, length, training=training)
        arguments = random_arguments(static)
        assert_same(run(arguments), interpret(static, arguments))


RNN = parse_graph("""graph @step(%x: f32[t,2,4], %h: f32[2,4], state %w: f32[4,4]) sizes(t = 3) {
  %seed = constant() {value = 0.1} : f32[]
  %loss, %dw = grad(%x, %h, %w, %seed) {wrt = [2]} : f32[], f32[4,4]
  with @forward(%x: f32[t,2,4], %h: f32[2,4], %w: f32[4,4]) {
    %root = sqrt(%x) : f32[t,2,4] loc("rnn.py":1)
    %last, %all = scan(%h, %w, %root) {length = t, carried = 1, sequences = 1} : f32[2,4], f32[t,2,4]
    with @body(%h: f32[2,4], %w: f32[4,4], %x: f32[2,4]) {
      %product = matmul(%h, %w) : f32[2,4] loc("rnn.py":2)
      %total = add(%product, %x) : f32[2,4] loc("rnn.py":3)
      %new = tanh(%total) : f32[2,4] loc("rnn.py":4)
      %shown = div(%new, %x) : f32[2,4] loc("rnn.py":5)
      return %new, %shown
    }
    %total = reduce_sum(%all) {axes = [0, 1, 2]} : f32[] loc("rnn.py":6)
    return %total
  }
  %new = sub(%w, %dw) : f32[4,4]
  return %loss, %new -> %w
}""")  # noqa: E501


def rnn(**options):
    state = State(np.eye(4, dtype=np.float32))
    return compile_graph(RNN, [state], **options), state


def batch(length, last=1):
    x = np.linspace(1, 2, 8 * length, dtype=np.float32).reshape(length, 2, 4)
    x[-1] = last
    return [x, np.zeros((2, 4), np.float32)]


@pytest.mark.parametrize("name", ["lstm", "nested"])
def test_one_cuda_executable_serves_every_length(cuda, name):
    assert_serves_lengths(compile_graph(network(name), device=cuda).run, name, (4, 2, 9))


@pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
def test_a_gpu_runs_all_turns_from_one_graph_launch(cuda):
    executable, _ = rnn(device=cuda)
    executable.run(batch(6)), executable.run(batch(6))
    calls.clear()
    executable.run(batch(6))
    assert (calls["graph launch"], calls["kernel launch"], calls["bytes to the host"]) == (1, 0, 4)


def test_a_gpu_copies_only_the_unaligned_rows_of_a_scan_of_fixed_length(cuda, monkeypatch):
    copied, copies = [], command_list._copies
    monkeypatch.setattr(command_list, "_copies", lambda *x: copied.extend(x[2]) or copies(*x))
    graph = network("lstm", 4)
    arguments = random_arguments(graph)
    assert_same(run_on(cuda, graph, arguments), interpret(graph, arguments))
    assert {x.type.nbytes % 16 for x in copied} == {8}


def test_a_gpu_launches_a_long_scan_turn_by_turn(cuda, monkeypatch):
    monkeypatch.setattr(command_list, "_MOST_CAPTURED", 10)
    assert_serves_lengths(compile_graph(network("lstm"), device=cuda).run, "lstm", (6, 6))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_sunk_loop_follows_the_lengths(cuda, device):
    (plain, expected), (sunk, found) = rnn(device="reference"), rnn(device=device, sink=True)
    batches = [batch(length) for length in (3, 3, 1, 40, 40, 2)]
    for columns in batches:
        plain.run(columns)
    with BatchQueue(batches) as queue:
        assert [sunk.run_steps(most, queue)[0] for most in (9, 9, 9, 1)] == [2, 1, 2, 1]
    assert_same([found.read()], [expected.read()])


@pytest.mark.parametrize("name", CASES)
def test_onnx_takes_any_length(name):
    training = name != "convolutional"  # A filter's gradient is not exported.
    model = to_onnx(Traced(network(name, training=training), {}))
    assert op_counts(model)["Scan"] == 1 + training
    assert name == "decoder" or input_shape(model)[0] == "t"
    assert_serves_lengths(lambda xs: run_model(model, *xs), name, (1, 6), training=training)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seed", range(3))
def test_ranks_with_any_strategies_compute_the_whole(name, seed):
    graph, rng = run_passes(network(name, 4), graph_passes()), random.Random(seed)
    arguments = random_arguments(graph)
    expected = interpret(graph, arguments)
    for region in (graph, *(x for node in graph.walk() for x in node.regions)):
        _cut_some_results(region, rng)
    with Builder(graph):
        ops.Partition(2).emit()
    ranks = Ranks(graph)
    ranks.graphs = [run_passes(own, LOWERING) for own in ranks.graphs]
    verify(ranks.graphs[1])
    assert any(isinstance(node.op, ops.Collective) for node in ranks.graphs[0].walk())
    assert_same(ranks.run(arguments, print), expected)


def _cut_some_results(graph, rng):
    nodes, graph.nodes, marked = graph.nodes, [], {}
    for node in nodes:
        node.inputs = [marked.get(x, x) for x in node.inputs]
        graph.nodes.append(node)
        for x in node.outputs:
            even = [axis for axis, n in enumerate(x.shape) if n % 2 == 0]
            if even and rng.random() < 0.2:
                axes, cut = "abcdef"[: x.rank], rng.choice(even)
                strategy = (tuple(2 if axis == cut else 1 for axis in range(x.rank)),)
                with Builder(graph):
                    marked[x] = ops.Shard("Identity", f"{axes}->{axes}", strategy, 0)(x)
    graph.redirect_exits(marked)


def test_a_convolutions_loop_carries_its_values_channels_last():
    lowered = run_passes(network("convolutional", 4), [*graph_passes(), *LOWERING])
    bodies = [node.regions[0] for node in lowered.nodes if isinstance(node.op, ops.Scan)]
    assert [body.params[0].layout for body in bodies] == [CHANNELS_LAST] * 2


def test_every_stage_of_a_dump_runs(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(settings.DUMP_IR, str(tmp_path))
        compile_graph(network("lstm"), device="cpu")
    assert "repeat t times in reverse" in next(tmp_path.glob("*/plan.txt")).read_text()
    for file in {file.read_text(): file for file in tmp_path.glob("*/*.ir")}.values():
        assert_serves_lengths(compile_graph(load_graph(file), device="reference").run, "lstm", [3])
    (last,) = tmp_path.glob("*/*-schedule.ir")
    assert_serves_lengths(compile_graph(load_graph(last), device="cpu").run, "lstm", [3])


def test_check_names_a_wrong_node_in_a_body():
    confuse = RuleSet(name="confuse")
    confuse.on(ops.Tanh)(lambda op, node: ops.Sigmoid()(*node.inputs))
    with pytest.raises(MismatchError, match=r"(?s)after confuse.*diverges: rnn.py:4"):
        rnn(passes=[confuse, *DEFAULT_PASSES], check=True)[0].run(batch(3))


def test_check_follows_a_nan_through_stacks_and_slices():
    executable, _ = rnn(check=True)
    executable.run(batch(3)), executable.run(batch(5))
    with pytest.raises(CheckError, match=r"rnn.py:1: %root = sqrt.* makes the first NaN"):
        executable.run(batch(3, last=-1))
    with pytest.raises(CheckError, match=r"infinity that began at rnn.py:5|rnn.py:5.*first NaN"):
        rnn(check=True)[0].run(batch(1, last=0))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_profile_counts_each_turn(cuda, device, monkeypatch):
    monkeypatch.setattr(profile, "current", lambda report=profile.Profile(): report)  # noqa: B008
    rnn(device=device)[0].run(batch(7))
    assert {kernel.calls for kernel in profile.current().kernels} == {1, 7}


def test_the_inspector_counts_each_turns_arithmetic():
    forward = 3 * 2 * (2 * 4 * 4)
    lowered = run_passes(RNN, [*graph_passes(), *LOWERING])
    assert (summarize(RNN).flops, summarize(lowered).flops) == (forward, 3 * forward)
    assert sum(x.get("flops", 0) for x in Painter(lowered).picture().nodes) == 3 * forward
    added = diff_graphs(RNN, run_passes(RNN, ["autodiff"])).added
    assert any("%sqrt.1[turn]" in line.text for line in added)


def test_a_scan_reads_rows_of_state_and_of_constants(cuda):
    def sums(table):
        rows = [table, ops.constant(np.arange(12, dtype=np.float32).reshape(4, 3))]
        return ops.scan(lambda h, x: ([h[0] * x[0] + x[1]], h), [ops.reduce_sum(table, (0,))], rows)

    graph = trace(lambda table: sums(table)[1], np.ones((4, 3), np.float32))
    graph.state.add(graph.params[0])
    graph.updates[graph.params[0]] = graph.results[0]
    arguments = random_arguments(graph)
    for device in ("cpu", cuda):
        assert_same(run_on(device, graph, arguments), interpret(graph, arguments))
