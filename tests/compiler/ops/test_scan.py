"""Scans give what the same steps give when they are written out, on every device."""

import numpy as np
import pytest
from support.compare import assert_same, interpret, random_arguments, run_on, trace
from support.scans import CASES, unrolled, with_gradients

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, OpError
from gradloom.compiler.ir import DType, TensorType, inline, print_graph
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Move, Repeat
from gradloom.runtime import compile_graph
from gradloom.runtime.devices import get_device


def training(name, loop=ops.scan, length=5, order=1):
    function, shapes = CASES[name]
    types = [TensorType(DType.F32, shape) for shape in shapes(length)]
    graph = trace(lambda *operands: function(loop, *operands), *types)
    for _ in range(order):
        graph = with_gradients(graph)
    return graph


def optimized(graph):
    return run_passes(graph, graph_passes())


def in_loops(graph, *kinds):
    scans = [node for node in graph.nodes if isinstance(node.op, ops.Scan)]
    return [sum(isinstance(x.op, kinds) for x in scan.regions[0].walk()) for scan in scans]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_values_and_gradients(name, device):
    graph = training(name)
    arguments = random_arguments(graph)
    expected = interpret(training(name, unrolled), arguments)
    assert_same(run_on(device, graph, arguments), expected, graph)


@pytest.mark.parametrize("name", ["lstm", "nested"])
def test_second_derivatives(name):
    graph = training(name, length=3, order=2)
    arguments = random_arguments(graph)
    expected = interpret(training(name, unrolled, 3, order=2), arguments)
    assert_same(run_on("reference", graph, arguments), expected)


@pytest.mark.parametrize("name", CASES)
def test_text_is_read_back(name):
    text = print_graph(run_passes(training(name), [*graph_passes(), *LOWERING]))
    assert print_graph(parse_graph(text)) == text


def test_only_the_recurrent_product_stays_in_each_loop():
    assert in_loops(optimized(training("lstm")), ops.Matmul, ops.Reduce) == [1, 1]


def test_a_tables_gradient_is_scattered_once():
    assert in_loops(optimized(training("decoder")), ops.ScatterAdd) == [0, 0]


def test_the_graph_does_not_grow_with_the_length():
    short, long = (list(optimized(training("lstm", length=n)).walk()) for n in (20, 2000))
    assert [node.op.name for node in short] == [node.op.name for node in long]


def test_nothing_is_copied_between_turns_or_to_make_a_sequence():
    plan = plan_memory(run_passes(training("lstm"), [*graph_passes(), *LOWERING]))
    forward, backward = (x for x in plan.steps if isinstance(x, Repeat))
    assert not any(isinstance(x, Move) for x in (*forward.body, *backward.body))
    assert [whole.type.rank for whole in forward.sequences.values()] == [2]


def test_a_step_is_one_native_call():
    graph, statistics = training("lstm", length=50), get_device("cpu").statistics
    executable, before = compile_graph(graph, device="cpu"), statistics.native_calls
    executable.run(random_arguments(graph))
    assert statistics.native_calls == before + 1


def test_a_forward_pass_is_shared_with_its_gradient():
    def twice(*operands):
        forward = CASES["lstm"][0](ops.scan, *operands[:5])
        return [*forward, *inline(graph, operands)]

    graph = training("lstm")
    both = trace(twice, *(x.type for x in graph.params))
    assert len(in_loops(optimized(both), ops.Matmul)) == 2
    arguments = random_arguments(both)
    assert_same(run_on("cpu", both, arguments), interpret(both, arguments))


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_no_turns(device):
    graph = training("lstm", length=0)
    arguments = random_arguments(graph)
    assert_same(run_on(device, graph, arguments), interpret(graph, arguments))


def test_a_check_sees_its_turn_and_a_later_run_starts_afresh():
    def step(carried, slices):
        ops.Check("a negative term").emit(slices[0] >= 0)
        return [carried[0] + slices[0]], [carried[0]]

    graph = trace(lambda x: ops.scan(step, [ops.constant(0.0, x.dtype)], [x])[1], np.ones(3, "f4"))
    executable = compile_graph(graph, device="cpu")
    with pytest.raises(CheckError, match="a negative term"):
        executable.run([np.float32([1, -1, 1])])
    assert executable.run([np.float32([1, 2, 3])])[0].tolist() == [0, 1, 3]


def test_sequences_must_agree_in_length():
    with pytest.raises(OpError, match="has not 3 slices"):
        trace(lambda *xs: ops.scan(lambda _, rows: ([], rows), [], xs)[1], np.ones(3), np.ones(4))
