"""Properties that hold for every graph, tried on seeded random ones."""

import pytest
from support.compare import assert_same, interpret, run_on
from support.random_graphs import random_case
from support.random_symbolic import symbolic_case

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.ir import print_graph, verify
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import LOWERING, PASSES, graph_passes, run_passes

PIPELINE = [*graph_passes(), *LOWERING]


def stages(graph, names):
    yield graph
    for name in names:
        graph = run_passes(graph, [name])
        verify(graph)
        yield graph


@pytest.mark.parametrize("seed", range(40))
def test_the_pipeline_keeps_values_at_every_stage(seed):
    graph, arguments = random_case(seed)
    expected = interpret(graph, arguments)
    for stage in stages(graph, PIPELINE):
        assert_same(interpret(stage, arguments), expected, stage)


@pytest.mark.parametrize("seed", range(40, 55))
def test_each_pass_alone_keeps_values_and_its_argument(seed):
    graph, arguments = random_case(seed, gradients=False)
    text, expected = print_graph(graph), interpret(graph, arguments)
    for name in [name for name in PASSES if name not in ("sink-dataset", "fuse-kernels")]:
        after = run_passes(graph, [name])
        verify(after)
        assert_same(interpret(after, arguments), expected, after)
    assert print_graph(graph) == text


@pytest.mark.parametrize("seed", range(55, 70))
def test_text_round_trips_at_every_stage(seed):
    graph, _ = random_case(seed, size=6)
    for stage in stages(graph, [*graph_passes(sink=seed % 2 == 0), *LOWERING]):
        text = print_graph(stage)
        assert print_graph(parse_graph(text)) == text


@pytest.mark.parametrize("seed", range(70, 80))
def test_a_dump_of_the_last_stage_runs(seed):
    graph, arguments = random_case(seed)
    dumped = parse_graph(print_graph(run_passes(graph, PIPELINE)))
    assert_same(run_on("reference", dumped, arguments), interpret(graph, arguments), dumped)


@pytest.mark.parametrize("seed", range(80, 100))
def test_gradients_are_slopes_and_sunk_steps_are_plain_steps(seed):
    graph, _ = random_case(seed, size=6)
    expanded = run_passes(graph, ["autodiff"])
    notes = check_same_values(graph, expanded)
    notes += check_same_values(expanded, run_passes(expanded, ["sink-dataset"]))
    # A rounding has no slope, so its straight-through gradient cannot be one.
    rounds = any(isinstance(node.op, ops.FakeQuant) for node in graph.walk())
    unjudged = [note for note in notes if "finite differences" in note]
    assert not [note for note in unjudged if not (rounds and "straight-through" in note)]


def test_the_generator_is_repeatable_and_reaches_every_op():
    assert print_graph(random_case(3)[0]) == print_graph(random_case(3)[0])
    seen = {node.op.name for seed in range(150) for node in random_case(seed)[0].walk()}
    seen |= {node.op.name for seed in range(60) for node in symbolic_case(seed).graph.walk()}
    made_by_passes = {"copy", "fused", "queue_has", "dequeue", "tape_push", "tape_pop"}
    need_ranks = {name for name, op in OPS.items() if issubclass(op, ops.GroupOp)}
    made_by_passes |= {"conv_integer", "matmul_integer", "attention", "attention_grad"}
    made_by_passes |= {"first_positions", "put_rows", "to_host", "to_device"}
    marks = {"quantizer", "batch_norm_folding", "shard", "held", "vmap", "recompute", "barrier"}
    on_host = {"all_reduce_wait", "host_call", "library_call"}
    give_infinities = {"scatter_reduce"}
    assert seen == set(OPS) - made_by_passes - marks - need_ranks - on_host - give_infinities
