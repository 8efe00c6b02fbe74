"""The op that NumPy and SciPy compute: on each device, under the passes, and when it fails."""

import math

import numpy as np
import pytest
from support.compare import assert_devices_agree, run_on, trace

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, IRError
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction
from gradloom.compiler.pipeline import run_passes
from gradloom.runtime import compile_graph

lgamma = np.vectorize(math.lgamma)
IMAGES = np.linspace(0.3, 7, 48, dtype=np.float32).reshape(2, 4, 3, 2)


def between_kernels_and_in_a_loop(x):
    def turn(state, slices):
        new = ops.library("lgamma", ops.Abs()(state[0]) + slices[0])
        return [new], [ops.library("lgamma", slices[0])]

    y = ops.library("lgamma", ops.transpose(x * x, (0, 2, 3, 1))) + 1
    (last,), (stack,) = ops.scan(turn, [ops.reduce_sum(x, (0,))], [x])
    return y, last, stack


def test_the_cpu_agrees_with_the_reference():
    assert_devices_agree(trace(between_kernels_and_in_a_loop, IMAGES), [IMAGES])


def test_a_gpu_agrees_with_the_reference(cuda):
    assert_devices_agree(trace(between_kernels_and_in_a_loop, IMAGES), [IMAGES], device="cuda")


def test_it_is_rounded_once():
    x = IMAGES.astype(np.float16)
    (found,) = run_on("cpu", trace(ops.LibraryCall("lgamma"), x), [x])
    np.testing.assert_array_equal(found, lgamma(x.astype(float)).astype(np.float16))


def test_extents_may_be_symbolic():
    graph = parse_graph("""graph @main(%x: f32[n]) {
        %y = library_call(%x) {function = "lgamma"} : f32[n]  return %y }""")
    executable = compile_graph(graph, device="cpu")
    for x in (IMAGES.ravel()[:5], IMAGES.ravel()):
        np.testing.assert_allclose(executable.run([x])[0], lgamma(x), rtol=1e-6)


def test_it_is_folded_merged_and_removed():
    def function(x):
        ops.library("polygamma", x, order=1)
        known = ops.library("lgamma", ops.constant(5.0, x.dtype))
        return ops.library("lgamma", x) * ops.library("lgamma", x) + known

    graph = run_passes(trace(function, IMAGES), ["simplify"])
    assert [x.op.function for x in graph.nodes if x.op.name == "library_call"] == ["lgamma"]


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_bad_data_is_an_error_with_its_line_and_only_if_it_is_reached(device, monkeypatch):
    monkeypatch.setitem(LIBRARY, "invert", LibraryFunction(lambda x: x, np.linalg.inv))
    graph = parse_graph("""graph @main(%flag: bool[]) {
      %y = if(%flag) : f32[2,2]
      with @then() {
        %x = constant() {value = [1.0, 2.0, 2.0, 4.0]} : f32[2,2]
        %y = library_call(%x) {function = "invert"} : f32[2,2] loc("train.py":7)
        return %y }
      with @else() { %x = constant() {value = [1.0, 0.0, 0.0, 1.0]} : f32[2,2]  return %x }
      return %y }""")
    assert run_on(device, graph, [np.array(False)])[0].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(CheckError, match=r"train.py:7: invert: singular matrix"):
        run_on(device, graph, [np.array(True)])


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ('(%x) {function = "system"}', "there is no function 'system'"),
        ('(%x, %x) {function = "lgamma"}', "lgamma takes 1 operands, not 2"),
        ('(%x) {function = "polygamma"}', r"polygamma has options \['order'\]"),
        ('(%n) {function = "lgamma"}', "lgamma needs floating-point operands"),
    ],
)
def test_a_bad_call_is_refused(call, complaint):
    with pytest.raises(IRError, match=complaint):
        parse_graph(f"graph @f(%x: f32[], %n: i32[]) {{ %y = library_call{call} : f32[] return }}")
