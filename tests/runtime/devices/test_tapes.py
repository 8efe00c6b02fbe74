"""The gradient of a `while` keeps its tape on the device."""

import numpy as np
import pytest
from support import emulator
from support.compare import assert_same, interpret, random_arguments, run_on, trace
from support.emulator.machine import calls
from support.scans import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, TooLargeError
from gradloom.compiler.ir import DType, TensorType, build_region
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import symbol
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.system import resources

DEVICES = ["cpu", "cuda"]


def repeated(step, count, x, *fixed):
    operands = [count, x, *fixed]
    regions = [
        build_region("test", operands, lambda p: [p[0] > 0]),
        build_region("body", operands, lambda p: [p[0] - 1, step(*p)]),
    ]
    return ops.While(2).emit(*operands, regions=regions)[1]


def mix(count, x, w):
    return x + ops.Tanh()(ops.Matmul()(x, w)) * 0.01


def training(function, *shapes):
    types = [TensorType(DType.I32), *(TensorType(DType.F32, shape) for shape in shapes)]
    return with_gradients(trace(function, *types))


def plain(rows=16):
    return training(lambda *operands: repeated(mix, *operands), (rows, 8), (8, 8))


def with_turns(count, graph):
    return [np.array(count, np.int32), *random_arguments(graph)[1:]]


def nested(count, x, w):
    """Tapes of equal types that are live together, and one in each turn of a scan."""
    outer = repeated(lambda *operands: repeated(mix, *operands), count, x, w)
    other = repeated(mix, count + 2, x * 2, w)
    return ops.scan(lambda h, _: ([repeated(mix, count, h[0], w)], h), [outer * other], [x])[1]


def convolutional(count, x, w):
    conv = ops.Conv(padding=((1, 1), (1, 1)))
    return repeated(lambda _, x, w: ops.Tanh()(conv(x, w) * 0.2), count, conv(x, w), w)


def test_a_step_is_one_native_call_once_the_tape_has_grown():
    graph, statistics = plain(), get_device("cpu").statistics
    executable, counts = compile_graph(graph, device="cpu"), []
    for turns in (300, 300, 0, 7):
        arguments, before = with_turns(turns, graph), statistics.native_calls
        assert_same(executable.run(arguments), interpret(graph, arguments))
        counts.append(statistics.native_calls - before)
    assert counts == [4, 1, 1, 1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [(nested, [(2, 3), (3, 3)]), (convolutional, [(1, 5, 3, 2), (5, 5, 3, 3)])],
)
def test_values_and_gradients(cuda, device, function, shapes):
    graph = training(function, *shapes)
    arguments = with_turns(3, graph)
    assert_same(run_on(device, graph, arguments), interpret(graph, arguments), graph)


@pytest.mark.parametrize("device", DEVICES)
def test_entries_follow_the_sizes(cuda, device):
    with Assumptions({"b": 4}):
        graph = plain(symbol("b"))
    graph.sizes = {"b": 4}
    executable = compile_graph(graph, device=device)
    for rows in (3, 3000, 2):
        arguments = with_turns(3, plain(rows))
        assert_same(executable.run(arguments), interpret(plain(rows), arguments))


@pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
def test_a_gpu_sends_the_host_only_flags_and_names(cuda):
    executable, sent = compile_graph(graph := plain(), device=cuda), []
    for turns in (1, 11):
        calls.clear()
        executable.run(with_turns(turns, graph))
        sent.append(calls["bytes to the host"])
    assert sent[1] - sent[0] == 10 * (3 + 8)


def test_a_tape_that_outgrows_memory_is_an_error(monkeypatch):
    executable = compile_graph(graph := plain(), device="cpu")
    monkeypatch.setattr(resources, "memory_limit", lambda: 1 << 18)
    with pytest.raises(TooLargeError, match="the tape of a loop's gradient needs 524,288 bytes"):
        executable.run(with_turns(1000, graph))
    assert_same(executable.run(with_turns(2, graph)), interpret(graph, with_turns(2, graph)))


@pytest.mark.parametrize("device", ["reference", *DEVICES])
@pytest.mark.parametrize(
    ("tape", "type"), [("name", "f32[3]"), ("two", "f32[3]"), ("one", "i32[3]"), ("one", "f32[9]")]
)
def test_a_pop_without_its_entry_is_an_error(cuda, device, tape, type):
    graph = parse_graph(f"""graph @main(%name: i64[], %v: f32[3]) {{
      %empty = constant() {{value = 0}} : i64[]
      %one = tape_push(%empty, %v) : i64[]
      %two = tape_push(%one, %v) : i64[]
      %rest, %a = tape_pop(%two) {{types = [f32[3]]}} : i64[], f32[3]
      %under, %b = tape_pop(%{tape}) {{types = [{type}]}} : i64[], {type}
      return %a, %b
    }}""")
    executable = compile_graph(graph, device=device)
    for name in (0, -1, 10**12):
        with pytest.raises(CheckError, match=r"the tape has no entry of \(.32\[.\]\) to pop"):
            executable.run([np.array(name), np.ones(3, np.float32)])
