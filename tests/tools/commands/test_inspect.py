"""`gradloom inspect` on each kind of path."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gradloom.compiler.ir import Location
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.printer import print_graph
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.frontends import cntk as C
from gradloom.frontends.mindspore.train import _ckpt_format
from gradloom.runtime.execution.dump import Dump
from gradloom.runtime.system import settings
from gradloom.tools.inspection.subject import load

FILES = Path(__file__).parents[2] / "conformance" / "files"
STEP = """
graph @step(%x: f32[8,4], state %a.w: f32[4,6], state %b.w: f32[6,2], state %low: f32[1], state %high: f32[1]) {
  %one = constant() {value = 1.0} : f32[]
  %loss, %da, %db = grad(%x, %a.w, %b.w, %low, %high, %one) {wrt = [1, 2]} : f32[], f32[4,6], f32[6,2]
  with @forward(%x: f32[8,4], %u: f32[4,6], %v: f32[6,2], %low: f32[1], %high: f32[1]) {
    %h = matmul(%x, %u) : f32[8,6] loc("train.py":3, "net.a")
    %q = fake_quant(%h, %low, %high) {bits = 4} : f32[8,6] loc("train.py":4, "net.a.quant")
    %y = matmul(%q, %v) : f32[8,2] loc("train.py":5, "net.b")
    %total = reduce_sum(%y) {axes = [0, 1]} : f32[] loc("train.py":6, "net.ab")
    return %total
  }
  %sa, %sb = reduce_gradients(%da, %db) {ranks = 2, splits = [1]} : f32[4,6], f32[6,2]
  %na = sub(%a.w, %sa) : f32[4,6]
  %nb = sub(%b.w, %sb) : f32[6,2]
  return %loss, %na -> %a.w, %nb -> %b.w
}
"""  # noqa: E501
FORWARD_FLOPS = 2 * 8 * 4 * 6 + 2 * 8 * 6 * 2
PASSES = [*graph_passes(), *LOWERING]


@pytest.fixture(autouse=True)
def reference_device(monkeypatch):
    monkeypatch.setenv(settings.DEVICE, "reference")


@pytest.fixture
def inspect(command):
    Path("step.ir").write_text(STEP)
    return lambda *words: command("inspect", *words)


@pytest.fixture
def lowered(inspect):
    """The step after every pass, dumped between two smaller compilations."""
    small, step = parse_graph("graph @small(%x: f32[]) {\n return %x\n}"), parse_graph(STEP)
    Dump(Path("dump"), small)
    graph = run_passes(step, PASSES, Dump(Path("dump"), step).after_pass)
    Dump(Path("dump"), small)
    return graph


def by_name(records):
    return {record["name"]: record for record in records}


def test_an_ir_file(inspect):
    graph = inspect("step.ir", "--json").json["graph"]
    assert graph["flops"] == FORWARD_FLOPS
    assert graph["ops"][0] == {"name": "matmul", "nodes": 2, "flops": FORWARD_FLOPS}
    assert [(x["name"], x["bytes"], x["updated"]) for x in graph["parameters"]] == [
        ("a.w", 96, True),
        ("b.w", 48, True),
        ("low", 4, False),
        ("high", 4, False),
    ]
    assert [(x["cell"], x["bits"]) for x in graph["quantizers"]] == [("net.a.quant", 4)]
    out = inspect("step.ir").out
    assert "576 FLOP" in out and "38 elements in 4 tensors" in out and "backward pass" in out


def test_a_dump_root_lists_its_compilations_and_shows_the_largest(inspect, lowered):
    report = inspect("dump", "--json").json
    assert report["compilations"] == ["000-small", "001-step", "002-small"]
    assert (report["title"], report["stage"][3:]) == ("001-step", "schedule")
    graph = report["graph"]
    assert graph["kernels"] and graph["flops"] == 2 * FORWARD_FLOPS + 2 * 8 * 6 * 2
    (bucket,) = graph["buckets"]
    assert (bucket["ranks"], bucket["tensors"], bucket["bytes"]) == (2, 2, 144)
    assert set(bucket["cells"]) == {"net.a", "net.b"}
    assert len(graph["quantizers"]) == 1
    out = inspect("dump").out
    assert all(x in out for x in ("002-small", "Allreduce buckets", "Quantizers", "peak memory"))


def test_the_peak_memory_is_the_plans_at_every_stage(inspect, lowered):
    for path in "dump", "step.ir":
        memory = inspect(path, "--json").json["memory"]
        assert (memory["arena"], memory["state"]) == (plan_memory(lowered).arena_bytes, 152)
        assert memory["peak"] == memory["arena"] + memory["state"] + memory["constants"]


def test_a_stage_is_chosen_by_number_or_name(inspect, lowered):
    for wanted in "5", "05", "autodiff", "05-autodiff":
        assert inspect("dump", "--stage", wanted, "--json").json["stage"] == "05-autodiff"
    assert load(Path("dump")).find("0").name == "traced"
    assert load(Path("dump")).find("simplify").label == "15-simplify"
    assert "it has 00-traced, 01-canonicalize" in inspect("dump", "--stage", "fold").refusal


def test_stages_have_remarks_and_times_and_are_parsed_late(inspect, lowered):
    folder = Path("dump/001-step")
    with (folder / "05-autodiff.ir").open("a") as file:
        file.write("// train.py:3 (in net.a): one\n// train.py:5 (in net.b): two\n")
    (folder / "01-canonicalize.ir").write_text("gradloom-ir 1\ngraph @step(")
    (folder / "timings.json").write_text(json.dumps([{"file": "05-autodiff.ir", "seconds": 0.5}]))
    stage = inspect(folder, "--json", "--cell", "b").json["stages"][5]
    assert (stage["seconds"], stage["remarks"]) == (0.5, ["train.py:5 (in net.b): two"])
    assert "01-canonicalize.ir:2" in inspect(folder, "--stage", "1").refusal
    (folder / "timings.json").write_text("[{")
    assert load(folder).stages[5].seconds is None


def test_a_folder_that_is_no_dump(inspect):
    assert "holds no dump" in inspect(".").refusal


def test_a_cell_has_its_own_nodes_and_the_state_that_they_read(inspect):
    graph = inspect("step.ir", "--json", "--cell", "a").json["graph"]
    assert [x["name"] for x in graph["cells"]] == ["net.a", "net.a.quant"]
    assert [x["name"] for x in graph["parameters"]] == ["a.w", "low", "high"]
    assert "did you mean 'quant'?" in inspect("step.ir", "--cell", "qant").refusal


def test_a_diff_is_against_the_stage_before_or_one_that_is_named(inspect, lowered):
    one = inspect("dump", "--stage", "autodiff", "--diff", "--json").json
    assert (one["before"], one["after"]) == ("001-step/04-lower-to-int8", "001-step/05-autodiff")
    assert {"op": "matmul", "before": 2, "after": 5} in one["graph"]["counts"]
    out = inspect("dump", "--stage", "autodiff", "--diff", "traced", "--cell", "b").out
    assert "--- 001-step/00-traced" in out and "In net.b" in out and "In net.a" not in out
    assert "no stage comes before" in inspect("dump", "--stage", "0", "--diff").refusal
    assert "has no stage 'x'" in inspect("dump", "--diff", "x").refusal


def test_two_dumps_are_compared_at_one_stage(inspect, lowered):
    shutil.copytree("dump", "other")
    out = inspect("dump", "--stage", "autodiff", "--diff", "other").out
    assert out.count("05-autodiff") == 2 and "compute the same way" in out


def test_a_checkpoint_under_any_name(inspect):
    weight = np.array([[1, 3], [np.nan, np.inf]], np.float32)
    entries = {"fc.weight": weight, "huge": np.array([1e300, -1e300]), "none": np.zeros(0)}
    _ckpt_format.write(Path("weights"), [*entries.items(), ("run", "first")])
    report = inspect("weights", "--json").json
    tensors = by_name(report["tensors"])
    facts = [tensors["fc.weight"][x] for x in ("shape", "min", "max", "mean", "std", "not_finite")]
    assert facts == [[2, 2], 1, 3, pytest.approx(2), pytest.approx(1), 2]
    assert (tensors["huge"]["std"], tensors["none"]["min"]) == (1e300, None)
    assert (report["graph"], report["notes"]) == (None, ["run = 'first'"])
    out = inspect("weights", "--cell", "fc").out
    assert "2 not finite" in out and "huge" not in out


def test_two_checkpoints(inspect):
    same, ones = np.array([np.nan, 1]), np.ones(2, np.float32)
    _ckpt_format.write(Path("a"), {"same": same, "moved": ones, "gone": ones}.items())
    _ckpt_format.write(Path("b"), {"same": same, "moved": ones * 1.5, "new": ones}.items())
    assert [tuple(x.values()) for x in inspect("b", "--diff", "a", "--json").json["tensors"]] == [
        ("moved", "f32[2]", "f32[2]", 0.5),
        ("gone", "f32[2]", None, None),
        ("new", None, "f32[2]", None),
    ]
    assert "are equal" in inspect("a", "--diff", "a").out
    assert "one has a graph" in inspect("a", "--diff", "step.ir").refusal


@pytest.mark.parametrize("name", ["net.dnn", "net", "net.ckpt"])
def test_a_model_that_cntk_wrote_under_any_name(inspect, name):
    shutil.copy(FILES / "cntk_residual.model", name)
    report, model = inspect(name, "--json").json, C.load_model(name)
    assert by_name(report["graph"]["ops"])["conv"]["flops"] > 0
    assert len(report["tensors"]) >= len(model.parameters) > 0
    assert {x.location.file for x in load(Path(name)).stages[0].graph.walk() if x.location} == {
        name
    }


def test_a_trainers_checkpoint(inspect):
    x, labels = C.input_variable(4), C.input_variable(3)
    scores = C.layers.Dense(3, name="out")(C.layers.Dense(5, name="hidden")(x))
    learner = C.momentum_sgd(scores.parameters, 0.1, 0.9)
    trainer = C.Trainer(scores, C.cross_entropy_with_softmax(scores, labels), [learner])
    trainer.train_minibatch({x: np.ones((3, 4), "f"), labels: np.eye(3, dtype="f")})
    trainer.save_checkpoint("run", {"epoch": 7})
    model, state = (inspect(name, "--json").json for name in ("run", "run.ckp"))
    assert set(by_name(model["tensors"])) == {"hidden.W", "hidden.b", "out.W", "out.b"}
    assert model["graph"] == state["graph"] and model["graph"]["flops"] == 2 * (4 * 5 + 5 * 3)
    assert by_name(state["tensors"])["trainer.external.0.epoch"]["max"] == 7
    assert inspect("run", "--json", "--cell", "out").json["graph"]["flops"] == 2 * 5 * 3


def test_sequences_and_free_extents_are_given_a_size(inspect):
    C.sequence.last(C.layers.Dense(2)(C.sequence.input_variable(3))).save("steps")
    C.layers.Convolution(3, 2)(C.input_variable((1, C.FreeDimension))).save("free")
    C.layers.Dense(2)(C.sequence.slice(C.sequence.input_variable(3), 2, 0)).save("tail")
    for name, note in ("steps", "one step"), ("tail", "16 steps"), ("free", "free extent"):
        report = inspect(name, "--json").json
        assert report["graph"]["flops"] and note in report["notes"][-1]


def test_a_user_function_is_neither_imported_nor_run(command, monkeypatch):
    class Planted(C.UserFunction):
        __module__ = "planted"

        def infer_outputs(self):
            return [C.output_variable((2,), np.float32, self.inputs[0].dynamic_axes)]

        @staticmethod
        def deserialize(inputs, name, state):
            pytest.fail("the user function was run")

    C.user_function(Planted([C.layers.Dense(2, name="fc")(C.input_variable(3))])).save("net")
    Path("planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(".")
    report = command("inspect", "net", "--json").json
    assert set(by_name(report["tensors"])) == {"fc.W", "fc.b"}
    assert report["graph"] is None and "planted.Planted" in report["notes"][0]
    assert "planted.Planted" in command("export", "net", "-o", "out.onnx").refusal
    assert "planted" not in sys.modules


def test_names_stay_text(inspect):
    name, shown = "[/bold][red]:smile:\x1b[2J\n\u202e", r"[/bold][red]:smile:\x1b[2J\n\u202e"
    graph = parse_graph(STEP)
    for node in graph.walk():
        node.location = Location(name, 1, name)
    graph.nodes[-1].inputs.reverse()
    Path("named.ir").write_text(print_graph(graph) + "// \x1b[2J\n")
    _ckpt_format.write(Path("named.ckpt"), [(name, np.ones(1))])
    for words in ["named.ir"], ["named.ckpt"], ["named.ir", "--diff", "step.ir"]:
        out = inspect(*words).out
        assert shown in out and out.replace("\n", "").isprintable()
    assert inspect("\x1b[2J").refusal.isprintable()


def test_a_name_that_is_not_utf8(inspect):
    _ckpt_format.write(Path("a.ckpt"), [("name", np.ones(1))])
    C.relu(C.input_variable(1), name="layer").save("a.model")
    for path, name in (Path("a.ckpt"), b"name"), (Path("a.model"), b"layer"):
        path.write_bytes(path.read_bytes().replace(name, b"\xff" + name[1:]))
    assert "is not text" in inspect("a.ckpt").refusal
    assert r"\xffayer" in inspect("a.model").out


def test_html_is_written_or_refused_in_one_line(inspect):
    assert inspect("step.ir", "--html", "page.html").status == 0
    assert Path("page.html").read_text().startswith("<!doctype html>")
    assert "cannot write" in inspect("step.ir", "--html", "step.ir/page.html").refusal
    assert "would replace" in inspect("step.ir", "--html", "step.ir").refusal
    with pytest.raises(SystemExit, match="2"):
        inspect("step.ir", "--html", "page.html", "--json")


def test_a_symbolic_graph_is_counted_at_its_example_sizes(inspect):
    head, rest = STEP.replace("[8,", "[2*b,").split(") {", 1)
    graph = parse_graph(f"{head}) sizes(b = 4) guards(b < 9) {{{rest}")
    run_passes(graph, PASSES, Dump(Path("dump"), graph).after_pass)
    report, static = inspect("dump", "--json").json, inspect("step.ir", "--json").json
    assert report["graph"]["inputs"] == ["f32[2*b,4]"] and report["graph"]["sizes"] == {"b": 4}
    assert report["memory"] == static["memory"] and report["graph"]["flops"] > FORWARD_FLOPS
    text = inspect("dump", "--stage", "0").out
    assert "counted at the example sizes b = 4" in text and "b <= 8" in text
    assert "f32[2*b,6]" in inspect("dump", "--stage", "fuse-kernels", "--diff").out
    assert inspect("dump", "--html", "page.html").status == 0
