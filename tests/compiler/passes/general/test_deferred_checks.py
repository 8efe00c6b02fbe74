"""For a GPU, `sink-dataset` moves the checks out of the loop, and `schedule` puts them first."""

import pytest

from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.passes.target_info import CPU, CUDA
from gradloom.compiler.pipeline import run_passes

STEP = """
graph @main(%x: f32[3], %valid: bool[], state %w: f32[3]) {{
  %twice = add(%x, %x) : f32[3]
  check(%valid) {{message = "a bad label"}} loc("train.py":7)
  {}
  %new = add(%w, %twice) : f32[3]
  return %new -> %w
}}
"""
COLLECTIVE = "%all = all_gather(%x) {ranks = 2} : f32[6]"


def names(graph):
    return [node.op.name for node in graph.nodes]


@pytest.mark.parametrize(
    ("target", "more", "is_deferred"),
    [(CUDA, "", True), (CPU, "", False), (CUDA, COLLECTIVE, False)],
)
def test_a_check_is_put_off_unless_an_effect_would_follow_it(target, more, is_deferred):
    graph = run_passes(parse_graph(STEP.format(more)), ["sink-dataset"], target=target)
    (loop,) = (node for node in graph.nodes if node.regions)
    test, body = loop.regions
    assert test.nodes[-1].op.counted == (target is CUDA)
    assert ("check" in names(graph), "check" in names(body)) == (is_deferred, not is_deferred)
    if is_deferred:
        assert body.results[1].op.name == "select" and graph.nodes[-1].location.line == 7


@pytest.mark.parametrize(("target", "place"), [(CUDA, 0), (CPU, 1)])
def test_a_gpu_makes_its_checks_first(target, place):
    graph = run_passes(parse_graph(STEP.format("")), ["schedule"], target=target)
    assert names(graph).index("check") == place
