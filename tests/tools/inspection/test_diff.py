"""A diff of two graphs shows every change, and nothing else."""

import pytest
from support.random_graphs import random_case

from gradloom.compiler.ir import print_graph
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.tools.inspection.diff import GraphDiff, diff_graphs

CHAIN = """
graph @main(%x: f32[4], %y: f32[4]) {
  %0 = constant() {value = 2.0} : f32[]
  %1 = exp(%x) : f32[4]
  %2 = tanh(%y) : f32[4]
  %3 = sub(%1, %2) : f32[4]
  %4 = mul(%3, %0) : f32[4]
  %5 = relu(%4) : f32[4]
  return %5
}
"""
BRANCH = """
graph @main(%flag: bool[], %x: f32[4]) {
  %y = if(%flag, %x) : f32[4]
  with @then(%a: f32[4]) {
    %b = FIRST(%a) : f32[4]
    return %b
  }
  with @otherwise(%a: f32[4]) {
    %b = SECOND(%a) : f32[4]
    return %b
  }
  return %y
}
"""


def lines(before, after):
    diff = diff_graphs(parse_graph(before), parse_graph(after))
    return [x.text for x in diff.removed], [x.text for x in diff.added]


def test_a_new_node_shows_with_its_reader_only():
    renumbered = print_graph(
        parse_graph(CHAIN.replace("%1 = exp(%x)", "%9 = neg(%x) : f32[4]\n%1 = exp(%9)"))
    )
    assert lines(CHAIN, renumbered) == (
        ["%exp.1 = exp(%x) : f32[4]"],
        ["%neg.1 = neg(%x) : f32[4]", "%exp.1 = exp(%neg.1) : f32[4]"],
    )


def test_a_new_node_does_not_take_the_name_of_one_that_stays():
    edited = CHAIN.replace("%1 =", "%9 = exp(%y) : f32[4]\n%1 =").replace("tanh(%y)", "tanh(%9)")
    assert lines(CHAIN, edited)[1] == [
        "%exp.2 = exp(%y) : f32[4]",
        "%tanh.1 = tanh(%exp.2) : f32[4]",
    ]


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("sub(%1, %2)", "sub(%2, %1)", "%sub.1 = sub(%tanh.1, %exp.1) : f32[4]"),
        ("2.0", "3.0", "%mul.1 = mul(%sub.1, 3.0) : f32[4]"),
        ("relu(%4)", "relu(%4) {limit = 6.0}", "%relu.1 = relu(%mul.1) {limit = 6.0} : f32[4]"),
        ("return %5", "return %4", "result 0 = %mul.1"),
    ],
)
def test_one_edit_is_one_line(old, new, added):
    removed, found = lines(CHAIN, CHAIN.replace(old, new))
    assert (len(removed), found) == (1, [added])


def test_swapped_branches_show():
    def branch(first, second):
        return BRANCH.replace("FIRST", first).replace("SECOND", second)

    assert lines(branch("exp", "neg"), branch("neg", "exp"))[1] == [
        "region 0 of %if.1 returns %neg.1",
        "region 1 of %if.1 returns %exp.1",
    ]


def test_another_order_is_only_noted():
    before, after = parse_graph(CHAIN), parse_graph(CHAIN)
    after.nodes[1:3] = after.nodes[2], after.nodes[1]
    assert diff_graphs(before, after) == GraphDiff([], [], [], reordered=True)


def test_fusion_adds_only_its_kernels():
    fused = print_graph(run_passes(parse_graph(CHAIN), ["fuse-kernels"]))
    assert lines(CHAIN, fused) == ([], ["kernel exp+tanh+sub+mul+relu -> %relu.1"])


@pytest.mark.parametrize("seed", range(10))
def test_a_graph_equals_its_own_text_and_differs_from_its_lowering(seed):
    graph = random_case(seed)[0]
    lowered = run_passes(graph, [*graph_passes(), *LOWERING])
    for stage in graph, lowered:
        text = print_graph(stage)
        assert diff_graphs(parse_graph(text), parse_graph(text)) == GraphDiff([], [], [], False)
    diff = diff_graphs(graph, lowered)
    assert diff.added
