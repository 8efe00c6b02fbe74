import json
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from support.compare import assert_same, interpret, run_on
from support.random_graphs import random_case

from gradloom.compiler.errors import GradloomError, IRError
from gradloom.compiler.ir import Graph
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.pipeline import graph_passes
from gradloom.runtime import compile_graph
from gradloom.runtime.execution.dump import Dump
from gradloom.runtime.system import settings

LAYERS = """graph @net(%x: f32[8,16], %w: f32[16,16]) {
  %a = matmul(%x, %w) : f32[8,16] loc("net.py":1, "first")
  %b = matmul(%a, %w) : f32[8,16] loc("net.py":2, "second")
  %total = reduce_max(%b) {axes = [1]} : f32[8] loc("net.py":3, "odd\\n) -> (")
  return %total
}"""


def gradloom(*words, cwd):
    command = [sys.executable, "-m", "gradloom.tools.main", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_stage_is_written_and_runs(tmp_path, monkeypatch):
    graph, arguments = random_case(0)
    with monkeypatch.context() as patch:
        patch.setenv(settings.DUMP_IR, str(tmp_path / "not" / "there"))
        run_on("reference", graph, arguments)
    files = sorted((tmp_path / "not" / "there" / "000-main").glob("*.ir"))
    needless = "reroll-loops", "mixed-precision", "vmap"
    stages = ["traced", *(name for name in graph_passes() if name not in needless)]
    assert [file.name for file in files] == [f"{n:02}-{name}.ir" for n, name in enumerate(stages)]
    for file in files:
        assert_same(run_on("reference", load_graph(file), arguments), interpret(graph, arguments))


def test_each_compilation_has_its_own_folder_under_the_root(tmp_path):
    (tmp_path / "001-net").mkdir()
    for name in ("net", "net", "../../net", "𠀀" * 200):
        Dump(tmp_path, Graph(name))
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names[:4] == ["001-net", "002-net", "003-net", "004-.._.._net"]
    assert len(names) == 5


def test_remarks_become_comments(tmp_path):
    Dump(tmp_path, Graph()).after_pass("cse", Graph(), PassContext(["two\nlines"]))
    path = tmp_path / "000-main" / "01-cse.ir"
    assert path.read_text().endswith("// two lines\n")
    assert load_graph(path).name == "main"


def test_a_broken_graph_is_written_before_it_is_refused(tmp_path):
    graph = parse_graph("graph @main(state %w: f32[]) { return %w -> %w }")
    graph.state.clear()
    with pytest.raises(IRError, match="not state"):
        Dump(tmp_path, graph)
    assert (tmp_path / "000-main" / "00-traced.ir").exists()


def test_a_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(settings.DUMP_IR, str(tmp_path / "file"))
    with pytest.raises(GradloomError, match=r"cannot dump IR to .*file"):
        compile_graph(Graph(), device="reference")


def test_each_pass_is_timed_under_a_name_that_a_file_can_have(tmp_path):
    dump = Dump(tmp_path, Graph())
    dump.after_pass("cse", Graph(), PassContext(seconds=0.25))
    dump.after_pass("../<mine>", Graph(), PassContext(seconds=2.0))
    assert json.loads((tmp_path / "000-main" / "timings.json").read_text()) == [
        {"file": "01-cse.ir", "pass": "cse", "seconds": 0.25},
        {"file": "02-..__mine_.ir", "pass": "../<mine>", "seconds": 2.0},
    ]
    assert (tmp_path / "000-main" / "02-..__mine_.ir").exists()


def test_ranks_number_their_folders_alike(tmp_path, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "12")
    for rank in ("1", "1", "11", "11"):
        monkeypatch.setenv("PMI_RANK", rank)
        Dump(tmp_path, Graph())
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {f"{number:03}-main-rank{rank}" for number in (0, 1) for rank in (1, 11)}


def test_the_plan_leads_to_each_kernels_loops_and_llvm(tmp_path, monkeypatch):
    monkeypatch.setenv(settings.DUMP_IR, str(tmp_path))
    compile_graph(parse_graph(LAYERS), device="cpu")
    plan, kernels = ((tmp_path / "000-net" / x).read_text() for x in ("plan.txt", "kernels.txt"))
    uses = re.findall(r"^(\w+)\(.*// kernel (\d+) at net.py:(\d)", plan, re.M)
    assert uses == [("matmul", "0", "1"), ("matmul", "0", "2"), ("reduce_max", "1", "3")]
    assert re.findall(r"^// kernel (.*) of them", kernels, re.M) == [
        "0: matmul, 2",
        "1: reduce_max, 1",
    ]
    files = re.findall(r"^// (llvm/.*)", kernels, re.M)
    assert {"llvm/kernel0.0.ll", "llvm/kernel1.0.ll"} <= set(files)
    for file in files:
        llvm.parse_assembly((tmp_path / "000-net" / file).read_text()).verify()


def test_a_profile_leaves_each_graph_its_own_times(tmp_path):
    (tmp_path / "twice.py").write_text(f"""
import numpy as np
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import compile_graph
for runs in (3, 5):
    executable = compile_graph(parse_graph({LAYERS!r}))
    for _ in range(runs):
        executable.run([np.ones((8, 16), np.float32), np.ones((16, 16), np.float32)])
""")
    gradloom("run", "--profile", "--dump-ir", "dump", "twice.py", cwd=tmp_path)
    for folder, runs in ("000-net", 3), ("001-net", 5):
        rows = json.loads((tmp_path / "dump" / folder / "profile.json").read_text())
        assert [(row["kernel"], row["calls"]) for row in rows] == [(0, 2 * runs), (1, runs)]
        assert all(row["seconds"] > 0 for row in rows)


def test_every_stage_of_a_sunk_quantized_step_runs_again_on_two_ranks(tmp_path):
    gradloom("run", "-n", "2", Path(__file__).parent / "scripts" / "replay.py", cwd=tmp_path)
    first, second = (path.read_text() for path in (tmp_path / "dump").glob("000-*/replayed"))
    assert first == second
    assert all(name in first for name in ("insert-fake-quant", "sink-dataset", "schedule"))
