"""`gradloom opt`: its errors, and proof that --check-values catches passes that are wrong."""

import subprocess
import sys

import pytest

from gradloom.compiler import ops
from gradloom.compiler.passes.general.sink_dataset import sink_dataset
from gradloom.compiler.pipeline import PASSES
from gradloom.tools.main import main

STEP = """gradloom-ir 1
graph @step(%x: f32[4], state %w: f32[4]) {
  %root = sqrt(%x) : f32[4]
  %y, %slope = grad(%w, %root) {wrt = [0]} : f32[4], f32[4]
  with @loss(%a: f32[4]) {
    %b = tanh(%a) : f32[4]
    return %b
  }
  %new = sub(%w, %slope) : f32[4]
  return %y, %new -> %w
}
"""


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    """Runs the command on a file with the given contents; gives (status, output, messages)."""
    monkeypatch.chdir(tmp_path)

    def run(text, options=""):
        if text is not None:
            (tmp_path / "in.ir").write_bytes(text if isinstance(text, bytes) else text.encode())
        return main(["opt", "in.ir", *options.split()]), *capsys.readouterr()

    return run


def assert_fails(outcome, message):
    status, output, messages = outcome
    assert (status, output) == (1, "")
    assert message in messages
    assert messages.count("\n") == 1


def test_without_passes_the_text_comes_back(opt):
    assert opt(STEP) == (0, STEP, "")


def test_the_whole_pipeline_is_checked(opt):
    status, output, messages = opt(STEP, f"--check-values --passes {','.join(PASSES)}")
    assert (status, messages) == (0, "")
    assert "= dequeue()" in output and "= fused(" in output


def test_remarks_are_shown_on_request_with_their_line(opt):
    text = """graph @main() {
      %one = constant() {value = 1} : f32[]
      %many = broadcast(%one) {shape = [9]} : f32[9]
      return %many
    }"""
    assert opt(text, "--passes simplify")[2] == ""
    assert opt(text, "--passes simplify --remarks")[2].startswith(
        "remark: simplify: in.ir:3: %many"
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, "", "in.ir: No such file"),
        (b"graph\n\xff\x00", "", "in.ir:2: not UTF-8 text"),
        (STEP, "--passes cse,sce", "there is no pass 'sce'; the passes are reroll-loops,"),
        (STEP.replace("%x: f32[4]", "%x: f32[5]"), "", "in.ir:3:11: sqrt(f32[5]) gives (f32[5])"),
        (
            STEP.replace("tanh(%a) : f32[4]", "fused(%a) : f32[4] with @k(%a: f32[4]) {return %a}"),
            "--passes autodiff",
            "in.ir:6: fused has no gradient",
        ),
        (STEP.replace("[4]", f"[{2**50}]"), "--passes dce --check-values", "not enough memory"),
    ],
)
def test_bad_input_gives_one_line(opt, text, options, message):
    assert_fails(opt(text, options), message)


def test_the_command_exits_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "gradloom.tools.main", "opt", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert_fails((done.returncode, done.stdout, done.stderr), "Is a directory")


def forget_update(graph, context):
    graph.updates.clear()


def swap_operands(graph, context):
    graph.nodes[-1].inputs.reverse()


def drop_first_node(graph, context):
    del graph.nodes[0]


def sink_without_carrying_state(graph, context):
    sink_dataset(graph, context)
    body = graph.nodes[-1].regions[1]
    body.results[-1] = body.params[len(body.results) - 1]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (forget_update, "wrong values after broken: state 0 is"),
        (swap_operands, "wrong values after broken: state 0 is"),
        (sink_without_carrying_state, "wrong values after broken: result 1 is"),
        (drop_first_node, "broken broke the graph"),
    ],
)
def test_a_wrong_pass_is_named(opt, monkeypatch, broken, message):
    monkeypatch.setitem(PASSES, "broken", broken)
    assert_fails(opt(STEP, "--passes dce,broken,cse --check-values"), message)


def test_a_gradient_that_is_one_percent_off_is_caught(opt, monkeypatch):
    monkeypatch.setattr(ops.Tanh, "backward", lambda op, grad, y, x: grad * (1 - y * y) * 1.01)
    outcome = opt(STEP, "--passes autodiff --check-values")
    assert_fails(outcome, "in.ir:4: the gradient of %a: f32[4] has slope")


def test_a_gradient_at_a_tie_is_not_taken_for_wrong(opt):
    text = """graph @main(%x: f32[40], %seed: f32[40]) {
      %y, %dx = grad(%x, %x, %seed) {wrt = [0]} : f32[40], f32[40]
      with @forward(%a: f32[40], %b: f32[40]) {
        %same = equal(%a, %b) : bool[40]
        %c = select(%same, %a, %b) : f32[40]
        return %c
      }
      return %dx
    }"""
    status, _, messages = opt(text, "--passes autodiff --check-values")
    assert (status, messages) == (0, "")


def test_a_dropped_effect_is_caught_whichever_way_its_flag_goes(opt, monkeypatch):
    monkeypatch.setitem(PASSES, "broken", drop_first_node)
    for fatal in ("true", "false"):
        text = (
            f'graph @main(%ok: bool[]) {{ check(%ok) {{message = "m", fatal = {fatal}}} return }}'
        )
        assert_fails(opt(text, "--passes broken --check-values"), "wrong values after broken")


def test_a_loop_that_never_ends_is_given_up(opt):
    text = """graph @main(%x: f32[]) {
      %yes = constant() {value = true} : bool[]
      %never = while(%yes) {carried = 1} : bool[]
      with @test(%go: bool[]) { return %go }
      with @body(%go: bool[]) { return %go }
      return %never
    }"""
    status, _, messages = opt(text, "--passes dce --check-values")
    assert status == 0
    assert "not fully checked: dce: the run stops at: a loop that does not seem to end" in messages
