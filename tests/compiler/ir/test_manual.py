"""docs/internals/ir.md lists every op and pass, and its examples are valid."""

import re

from support.manual import DOCS

from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import PASSES, graph_passes, run_passes

MANUAL = (DOCS / "internals" / "ir.md").read_text()


def first_column(heading):
    section = MANUAL.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return sorted(re.findall(r"`(.*?)`", " ".join(cells)))


def test_the_tables_are_complete():
    assert first_column("Ops") == sorted(OPS)
    assert first_column("Passes") == sorted(PASSES)


def test_the_example_graphs_compile():
    examples = [block for block in MANUAL.split("```")[1::2] if "graph @" in block]
    assert examples
    for graph in map(parse_graph, examples):
        assert check_same_values(graph, run_passes(graph, graph_passes(sink=True))) == []
