"""`--check` names the pass, the kernel or the line that is at fault, and raises no false alarm."""

from pathlib import Path

import numpy as np
import pytest
from support.compare import random_arguments
from support.random_graphs import random_case

from gradloom.compiler import errors, ops
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions import arithmetic
from gradloom.compiler.errors import CheckError, IRError, MismatchError, UnsupportedError
from gradloom.compiler.ir.dims import hint, is_symbolic
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.compiler.ops.host_call import HostFunction
from gradloom.compiler.passes.rewrite import RuleSet
from gradloom.compiler.pipeline import PASSES
from gradloom.runtime import DEFAULT_PASSES, BatchQueue, State, compile_graph

STEP = """
graph @step(%x: f32[8,4], state %w: f32[4,2]) {
  %one = constant() {value = 1.0} : f32[]
  %loss, %dw = grad(%x, %w, %one) {wrt = [1]} : f32[], f32[4,2]
  with @forward(%x: f32[8,4], %w: f32[4,2]) {
    %y = matmul(%x, %w) : f32[8,2] loc("train.py":11, "dense")
    %h = tanh(%y) : f32[8,2] loc("train.py":12, "act")
    %e = exp(%h) : f32[8,2] loc("train.py":13, "act")
    %z = mul(%e, %y) : f32[8,2] loc("train.py":14)
    %total = reduce_sum(%z) {axes = [0, 1]} : f32[] loc("train.py":15)
    return %total
  }
  %new = sub(%w, %dw) : f32[4,2] loc("train.py":20)
  return %loss, %new -> %w
}
"""
X = np.random.default_rng(0).standard_normal((8, 4), np.float32)

confuse = RuleSet(name="confuse")
confuse.on(ops.Tanh)(lambda op, node: ops.Sigmoid()(*node.inputs))


def compiled(text=STEP, **options):
    state = State(np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2))
    return compile_graph(parse_graph(text), [state], **options), state


@pytest.mark.parametrize("name", ["canonicalize", "autodiff", "simplify", "assign-layout"])
@pytest.mark.parametrize("sink", [False, True])
def test_a_planted_pass_is_named_with_its_node(name, sink, monkeypatch):
    honest = PASSES[name]
    monkeypatch.setitem(PASSES, name, lambda *both: (confuse(*both), honest(*both)))
    monkeypatch.setenv("GRADLOOM_CHECK", "1")
    executable, _ = compiled(sink=sink)
    with pytest.raises(MismatchError) as error, BatchQueue([[X]] * 2) as queue:
        executable.run([np.array(2) if sink else X], queue)
    first, second = str(error.value).splitlines()
    assert first.startswith(f"@step is wrong after {name}: result 0 is ")
    assert second.endswith("diverges: train.py:12 (in act): %h = sigmoid(f32[8,2])")


def test_a_fault_in_the_state_alone_is_found():
    wrong = RuleSet(name="wrong")
    wrong.on(ops.Sub)(lambda op, n: n.inputs[0] + n.inputs[1] if n.location.line == 20 else None)
    executable, _ = compiled(passes=[wrong, *DEFAULT_PASSES], check=True)
    with pytest.raises(
        MismatchError, match=r"(?s)after wrong: %w becomes .*train.py:20: %new = add"
    ):
        executable.run([X])


def test_a_pass_that_breaks_the_graph_is_named():
    def shuffle(graph, context):
        graph.nodes.reverse()

    with pytest.raises(IRError, match="shuffle broke the graph"):
        compiled(passes=[shuffle])


def test_a_wrong_kernel_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADLOOM_CACHE", str(tmp_path))
    monkeypatch.setitem(arithmetic._POLYNOMIALS, "erf", lambda x: x)
    executable, _ = compiled(STEP.replace("tanh", "erf"), check=True)
    with pytest.raises(MismatchError, match=r"train.py:1\d.*: the kernel .* is wrong: result"):
        executable.run([X])


def test_a_nan_is_followed_to_its_line_in_a_later_step():
    executable, _ = compiled(STEP.replace("tanh", "abs"), check=True)
    executable.run([X * 0])
    with pytest.raises(CheckError) as error:
        executable.run([X * 1000])
    assert str(error.value).startswith("in step 2 of @step: train.py:1")
    assert "an infinity that began at train.py:13 (in act): %e = exp(" in str(error.value)


def test_a_nan_that_came_in_is_blamed_on_the_input():
    with pytest.raises(CheckError, match="%x holds NaN before the step begins"):
        compiled(check=True)[0].run([X * np.nan])


def test_a_nan_that_is_dropped_is_no_fault():
    graph = parse_graph("""graph @f(%x: f32[2]) {
      %l = log(%x) : f32[2]
      %good = equal(%l, %l) : bool[2]
      %y = select(%good, %l, %x) : f32[2]
      return %y
    }""")
    (y,) = compile_graph(graph, check=True).run([np.float32([1, -1])])
    assert y.tolist() == [0, -1]


def test_a_sunk_loop_trains_as_it_does_unchecked():
    outcomes = []
    for check in (False, True):
        executable, state = compiled(sink=True, check=check)
        with BatchQueue([[X / 9], [X / 7], [X / 8], [X[:2]]]) as queue:
            outcomes.append([*executable.run([np.array(5)], queue), state.read()])
            assert executable.run([np.array(1)], queue)[0] == 0
    assert outcomes[0][0] == 3
    for plain, checked in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(plain, checked)


def test_a_python_function_is_called_once():
    calls = []
    host = HostFunction(lambda x: calls.append(1) or [x * len(calls)])
    graph = parse_graph(f"""graph @f(%x: f32[8,4]) {{
      %y = host_call(%x) {{function = "{host.name}", types = [f32[8,4]]}} : f32[8,4]
      %z = exp(%y) : f32[8,4]
      return %z
    }}""")
    compile_graph(graph, check=True).run([X])
    assert calls == [1]


def test_a_tie_that_rounding_tips_is_no_fault():
    graph = parse_graph("""graph @f(%x: f32[1000]) {
      %ten = constant() {value = 10.0} : f32[]
      %tenth = div(%x, %ten) : f32[1000]
      %cut = constant() {value = 0.1} : f32[]
      %other = mul(%x, %cut) : f32[1000]
      %less = less(%tenth, %other) : bool[1000]
      return %less
    }""")
    swap = RuleSet()
    swap.on(ops.Div)(lambda op, node: node.inputs[0] * 0.1)
    x = np.random.default_rng(1).random(1000, np.float32)
    assert compile_graph(graph).run([x])[0].any()
    assert not compile_graph(graph, passes=[swap], check=True).run([x])[0].any()


def test_a_quantized_step_is_checked_once_its_marks_are_expanded(capsys):
    graph = load_graph(
        Path(__file__).parents[2] / "compiler/passes/quantization/fold_batch_norm_training.ir"
    )
    values = dict(zip(graph.params, map(np.abs, random_arguments(graph)), strict=True))
    state = [State(values[param]) for param in graph.state_params]
    graph.name = "quantized"
    compile_graph(graph, state, check=True).run([values[x] for x in graph.inputs])
    assert "checked @quantized" in capsys.readouterr().err


def run_case(seed, **options):
    graph, arguments = random_case(seed)
    values = dict(zip(graph.params, arguments, strict=True))
    state = [State(values[param]) for param in graph.state_params]
    results = compile_graph(graph, state, **options).run([values[x] for x in graph.inputs])
    return [*results, *(held.read() for held in state)]


@pytest.mark.parametrize("seed", range(12))
def test_right_passes_raise_no_alarm(seed, capsys):
    for plain, checked in zip(run_case(seed), run_case(seed, check=True), strict=True):
        np.testing.assert_array_equal(plain, checked)


OPTIONAL = "canonicalize fold-batch-norm lower-to-int8 fuse-allreduce fold-constants cse simplify"
OPTIONAL = [*OPTIONAL.split(), "overlap-allreduce", "fuse-kernels", "schedule"]
OPTIONAL += ["sparse-rows", "serve-tables", "optimize-scans", "move-views", "reroll-loops"]
OPTIONAL += ["mixed-precision", "fold-moments", "join-products", "add-products", "fuse-attention"]
OPTIONAL += ["save-bytes", "merge-kernels"]


@pytest.mark.parametrize("seed", range(12))
def test_results_do_not_need_the_optional_passes(seed, monkeypatch):
    chosen = np.random.default_rng(seed).choice(OPTIONAL, 5) if seed else OPTIONAL
    monkeypatch.setenv("GRADLOOM_DISABLE_PASSES", ",".join(chosen))
    assert run_case(seed, check=True)


def test_disabling_fusion_leaves_one_op_in_each_kernel(monkeypatch):
    def sizes():
        return {len(node.regions[0].nodes) for node in compiled()[0].graph.nodes if node.regions}

    assert max(sizes()) > 1
    monkeypatch.setenv("GRADLOOM_DISABLE_PASSES", "fuse-kernels")
    assert sizes() == {1}


@pytest.mark.parametrize("name", sorted(set(PASSES) - set(OPTIONAL)))
def test_a_needed_pass_cannot_be_disabled(name, monkeypatch):
    monkeypatch.setenv("GRADLOOM_DISABLE_PASSES", name)
    with pytest.raises(UnsupportedError, match=f"'{name}' cannot be disabled: "):
        compiled()


ANY_BATCH = STEP.replace("[8,", "[b,").replace("f32[4,2]) {", "f32[4,2]) sizes(b = 8) {", 1)


@pytest.mark.parametrize("sink", [False, True])
def test_a_symbolic_graph_is_checked_at_each_size(sink, capsys, monkeypatch):
    monkeypatch.setattr(errors, "_given", set())
    executable, _ = compiled(ANY_BATCH, check=True, sink=sink)
    with BatchQueue([[X[:3]], [X[:3]], [X[:5]]]) as queue:
        for batch in (3, 3, 5):
            executable.run([np.array(1) if sink else X[:batch]], queue)
    first, second = capsys.readouterr().err.splitlines()
    assert "checked @step at b = 3: " in first and first.endswith("stages and the device agree")
    assert second.endswith("checked @step at b = 5: the trace and the device agree")


def test_a_pass_that_is_right_only_at_the_example_is_named():
    freeze = RuleSet(name="freeze")
    freeze.on(ops.Extent)(lambda op, node: ops.constant(hint(op.length), op.dtype))
    text = (
        "graph @count(%x: f32[b,4]) sizes(b = 8) { %n = extent() {length = b} : i64[] return %n }"
    )
    executable = compile_graph(parse_graph(text), passes=[freeze], check=True)
    assert executable.run([X]) == [8]
    with pytest.raises(MismatchError, match=r"(?s)after freeze: result 0 is 8.*at b = 3\."):
        executable.run([X[:3]])


def test_a_wrong_symbolic_kernel_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADLOOM_CACHE", str(tmp_path))
    honest = LoopBuilder._argument
    monkeypatch.setattr(
        LoopBuilder,
        "_argument",
        lambda k, x, *rest: honest(k, x + 1 if is_symbolic(x) else x, *rest),
    )
    text = "graph @count(%x: f32[b,4]) { %n = extent() {length = b} : i64[] return %n }"
    with pytest.raises(MismatchError, match=r"(?s)the kernel .* is wrong.*at b = 8\."):
        compile_graph(parse_graph(text), check=True).run([X])
