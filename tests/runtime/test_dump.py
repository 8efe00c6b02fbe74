import pytest
from support.compare import assert_same, interpret, run_on
from support.random_graphs import random_case

from gradloom.compiler.errors import GradloomError, IRError
from gradloom.compiler.ir import Graph
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.pipeline import graph_passes
from gradloom.runtime import compile_graph, settings
from gradloom.runtime.dump import Dump


def test_every_stage_is_written_and_runs(tmp_path, monkeypatch):
    graph, arguments = random_case(0)
    with monkeypatch.context() as patch:
        patch.setenv(settings.DUMP_IR, str(tmp_path / "not" / "there"))
        run_on("reference", graph, arguments)
    files = sorted((tmp_path / "not" / "there" / "000-main").iterdir())
    stages = ["traced", *graph_passes()]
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
