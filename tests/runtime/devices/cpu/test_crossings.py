"""Large inputs and results are bound by address, and still belong to whoever holds them."""

import tracemalloc

import numpy as np
import pytest

from gradloom.compiler.errors import TooLargeError
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import Program, compile_graph
from gradloom.runtime.system import memory, resources

TWICE = """graph @f(%x: f32[{0},256]) {{
  %y = add(%x, %x) : f32[{0},256]
  %z = exp(%y) : f32[{0},256]
  return %z, %z, %x
}}"""
CONVOLUTION = """graph @f(%x: f32[4,16,16,16]{0}, %w: f32[16,16,1,1]) {{
  %y = conv(%x, %w) : f32[4,16,16,16]
  return %y
}}"""


def random(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "given", [np.asarray, np.asfortranarray, unaligned, lambda x: np.repeat(x, 2, 1)[:, ::2]]
)
def test_inputs_are_left_alone_and_results_share_nothing(given):
    executable, x = compile_graph(parse_graph(TWICE.format(64)), device="cpu"), random(64, 256)
    array = given(x.copy())
    array.flags.writeable = False
    first = executable.run_as_stored([array])
    later = executable.run_as_stored([-x])
    np.testing.assert_array_equal(array, x)
    np.testing.assert_allclose(first, [np.exp(2 * x), np.exp(2 * x), x], rtol=1e-6)
    everything = [array, *first, *later]
    assert sum(np.shares_memory(a, b) for a in everything for b in everything) == len(everything)


def test_a_run_neither_copies_nor_allocates():
    graph = parse_graph(TWICE.format(1024).replace("%z, %z, %x", "%z"))
    executable, x = compile_graph(graph, device="cpu"), random(1024, 256) - 9
    (y,) = executable.run_as_stored([x])
    executable.run_as_stored([y])
    (views, _, _), buffer = *executable._bindings.values(), executable._plan.inputs[0]
    tracemalloc.start()
    (z,) = executable.run_as_stored([y])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes // 10 and np.isnan(views[buffer]).all()  # As the fixture left it.
    np.testing.assert_allclose(z, np.exp(2 * y), rtol=1e-6)


def test_sizes_on_both_sides_of_the_threshold():
    executable = compile_graph(parse_graph(TWICE.format("t")), device="cpu")
    for length in (3, 200, 5, 64, 900, 2, 200):
        x = random(length, 256)
        expected = [np.exp(2 * x), np.exp(2 * x), x]
        np.testing.assert_allclose(executable.run_as_stored([x]), expected, rtol=1e-6)


def test_an_image_stays_channels_last_from_one_graph_to_the_next():
    first, second = (
        compile_graph(parse_graph(CONVOLUTION.format(layout)), device="cpu")
        for layout in ("", "{0,2,3,1}")
    )
    x, w = random(4, 16, 16, 16), random(16, 16, 1, 1)
    (y,) = first.run_as_stored([x, w])
    assert memory.layout_of(y) == (0, 2, 3, 1)
    assert len(second.graph.nodes) == len(first.graph.nodes) - 1
    for image in (x, y):
        np.testing.assert_array_equal(second.run([image, w]), first.run([image, w]))


def test_a_program_gives_row_major_arrays_of_their_own():
    compiled = Program(parse_graph(CONVOLUTION.format(""))).compile("cpu")
    (y,) = compiled(random(4, 16, 16, 16), random(16, 16, 1, 1))
    assert y.flags.c_contiguous and y.flags.owndata


def test_a_small_size_still_runs_after_one_that_is_too_large(monkeypatch):
    executable, x = compile_graph(parse_graph(TWICE.format("t")), device="cpu"), random(9, 256)
    expected = executable.run([x])
    monkeypatch.setattr(resources, "memory_limit", lambda: 1 << 20)
    for _ in range(2):
        with pytest.raises(TooLargeError):
            executable.run([random(4000, 256)])
        np.testing.assert_array_equal(executable.run([x]), expected)
        np.testing.assert_array_equal(executable.run([x[:5]]), [y[:5] for y in expected])
