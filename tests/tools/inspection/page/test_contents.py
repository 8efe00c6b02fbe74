"""What the page is given to show."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from gradloom.compiler.ir.parser import parse_graph
from gradloom.tools.inspection.page import stage_pictures
from gradloom.tools.inspection.page.changes import remark
from gradloom.tools.inspection.page.contents import Contents
from gradloom.tools.inspection.page.phases import phases
from gradloom.tools.inspection.subject import load

PASSES = Path(__file__).parents[3] / "compiler" / "passes"


@pytest.fixture(scope="module")
def parts(dump):
    return Contents(load(dump)).parts


def test_phases_are_told_apart_at_every_stage(parts):
    for stage in parts["index"]["stages"]:
        nodes = parts[stage["graph"]]["nodes"]

        def phases_of(pattern, nodes=nodes):
            return {node["phase"] for node in nodes if re.fullmatch(pattern, node["op"])}

        assert phases_of("conv") == {"forward"}
        assert phases_of("grad|conv_grad.*") == {"backward"}
        assert phases_of("reduce_gradients|all_reduce.*") == {"update"}


def test_a_trainer_that_also_sums_the_loss_is_the_update():
    graph = parse_graph("""graph @train(%x: f32[2], state %w: f32[2], state %mean: f32[2]) {
      %y = mul(%x, %w) : f32[2] loc("a.py":1, "layer")
      %new_mean = add(%mean, %y) : f32[2] loc("a.py":1, "layer")
      %loss = reduce_sum(%y) {axes = [0]} : f32[] loc("a.py":2)
      %dw = neg(%x) : f32[2] loc("a.py":1, "layer")
      %new = add(%w, %dw) : f32[2] loc("a.py":2)
      return %loss, %new -> %w, %new_mean -> %mean
    }""")
    assert list(phases(graph).values()) == ["forward"] * 3 + ["backward", "update"]
    graph.updates.clear()
    assert phases(graph) == {}


def test_sinking_changes_only_the_loop_around_the_step(parts):
    stages = {stage["name"]: stage for stage in parts["index"]["stages"]}
    assert stages["sink-dataset"]["added"] < 8 < stages["autodiff"]["added"]
    assert stages["lower-to-int8"]["graph"] == stages["insert-fake-quant"]["graph"]


def test_buckets_are_filled_then_sent_then_waited_for(parts):
    schedule = parts["index"]["schedule"]
    nodes = parts[parts["index"]["stages"][-1]["graph"]]["nodes"]
    early, late = schedule["buckets"]
    assert early["first"] < early["start"] < late["start"] < early["wait"] < late["wait"]
    assert nodes[schedule["steps"][early["first"]]["node"]]["phase"] == "backward"


def test_kernels_have_their_own_times_and_loops(parts):
    kernels = parts["index"]["kernels"]
    assert all(kernel["calls"] >= 2 and kernel["source"] for kernel in kernels)
    assert f"llvm/kernel{len(kernels) - 1}.0.ll" in parts[f"kernel{len(kernels) - 1}"]


def test_live_buffers_never_overlap_and_are_made_by_their_step(parts):
    looping = Contents(load(PASSES / "general/autodiff_loop.ir")).parts
    for schedule in (parts["index"]["schedule"], looping["index"]["schedule"]):
        for number, step in enumerate(schedule["steps"]):
            live = [x for x in schedule["buffers"] if x["first"] <= number <= x["last"]]
            spans = sorted((x["offset"], x["offset"] + x["bytes"]) for x in live)
            assert all(a[1] <= b[0] for a, b in pairwise(spans))
            assert step["live"] == sum(x["bytes"] for x in live) <= schedule["arena"]
    nodes = parts[parts["index"]["stages"][-1]["graph"]]["nodes"]
    images = [x for x in parts["index"]["schedule"]["buffers"] if x["type"] == "f32[4,2,4,4]"]
    assert nodes[images[0]["node"]]["op"] == "dequeue"


def test_worker_processes_read_what_one_process_does(dump, parts, monkeypatch):
    monkeypatch.setattr(stage_pictures, "_BYTES_FOR_A_WORKER", 1)
    monkeypatch.setattr(stage_pictures, "allowed_cpus", lambda: {0, 1})
    assert Contents(load(dump)).parts == parts


def test_the_page_names_no_folder_and_no_address(dump, dump_page, parts):
    assert str(Path(__file__).parent) not in repr(parts)
    assert str(dump) not in repr(parts)
    addresses = set(re.findall(r"https?://[\w./]+", dump_page.read_text()))
    assert addresses == {"http://www.w3.org/2000/svg"}


def test_every_graph_of_the_pass_tests_has_a_picture():
    for path in sorted(PASSES.rglob("*.ir")):
        parts = Contents(load(path)).parts
        for stage in parts["index"]["stages"]:
            graph = parts[stage["graph"]]
            for number, node in enumerate(graph["nodes"]):
                assert all(source < number for source in node.get("inputs", [])), path
                assert re.search(rf"{node['op']}\(|fused\(|^graph ", graph["text"][node["line"]])


def test_only_scripts_are_quoted(tmp_path):
    for name in ("secret.txt", "net.py"):
        (tmp_path / name).write_text("".join(f"line {n}\n" for n in range(1, 20)))
    names = ["secret.txt", "net.py", "gone.py"]
    nodes = (f'%{n + 1} = exp(%{n}) : f32[] loc("{tmp_path / x}":9)' for n, x in enumerate(names))
    (tmp_path / "a.ir").write_text(f"graph @a(%0: f32[]) {{ {' '.join(nodes)} return %3 }}")
    files = Contents(load(tmp_path / "a.ir")).parts["index"]["files"]
    assert [list(file["lines"]) for file in files] == [[], [7, 8, 9, 10, 11], []]


def test_a_dump_that_a_fault_cut_short_is_still_shown(dump, tmp_path):
    for path in sorted(load(dump).folder.glob("*.ir"))[:3]:
        shutil.copy(path, tmp_path)
    (tmp_path / "03-mine.ir").write_text("graph @main() { return %lost }")
    (tmp_path / "profile.json").write_text('[{"kernel": 0')
    index = Contents(load(tmp_path)).parts["index"]
    assert [stage["name"] for stage in index["stages"]][2:] == [
        "fold-batch-norm",
        "compiled for the CPU",
    ]
    assert re.fullmatch("a stage is left out: 03-mine:1:24: %lost is not defined", *index["notes"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "/a/b.py:3 (in x.y): %v = add(f32[2], f32[]): no: way",
            ["x.y", "%v = add(f32[2], f32[])", "no: way", "b.py:3"],
        ),
        ("conv(f32[1]): it is shared", ["", "conv(f32[1])", "it is shared", ""]),
        ("@main has no input", ["", "", "@main has no input", ""]),
    ],
)
def test_a_remark_is_taken_apart(text, expected):
    assert list(remark(text).values()) == expected


def test_a_symbolic_graph_keeps_its_types_and_is_counted_at_its_example():
    parts = Contents(load(PASSES.parent / "fixtures" / "version_2.ir")).parts
    picture, index = parts["graph0"], parts["index"]
    (node,) = [x for x in picture["nodes"] if x["op"] == "reshape"]
    assert (node["type"], node["traffic"]) == ("f32[b*t,64]", 2 * 8 * 37 * 64 * 4)
    assert "= reshape(" in picture["text"][node["line"]] and index["schedule"]["arena"] > 0
    assert "example sizes b = 8, t = 37" in index["notes"][0]
    assert remark("a.py:3: exp(f32[(t+1)/2]): why")["subject"] == "exp(f32[(t+1)/2])"
