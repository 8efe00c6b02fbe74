"""bfloat16 in kernels, bit for bit, and in text. The random graphs cover it in every other op."""

import numpy as np
import pytest
from support.compare import interpret, run_on, trace

from gradloom.compiler import ops
from gradloom.compiler.errors import IRError
from gradloom.compiler.ir import DType, print_graph
from gradloom.compiler.ir.parser import parse_graph


def every_number():
    """But for the smallest, which kernels count as zero, and those whose products would be."""
    numbers = np.arange(1 << 16).astype(np.uint16).view(DType.BF16.numpy)
    with np.errstate(invalid="ignore"):
        return numbers[~(np.abs(numbers.astype(float)) < 1e-15)]


def arithmetic(x, singles):
    y = ops.cast(singles, x.dtype)
    return y, (x + y) * x, x / y, ops.sqrt(x), ops.cast(x, DType.I32), ops.cast(x, DType.F16)


def assert_rounds_as_the_reference_does(device):
    x, rng = every_number(), np.random.default_rng(0)
    singles = rng.uniform(1, 4, x.shape).astype(np.float32)
    ties = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001]
    singles[: len(ties)] = np.array(ties, np.uint32).view(np.float32)
    graph = trace(arithmetic, x, singles)
    pairs = zip(run_on(device, graph, [x, singles]), interpret(graph, [x, singles]), strict=True)
    for found, expected in pairs:
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(found.astype(float), expected.astype(float))


def test_the_cpu_rounds_each_op_to_nearest_even():
    assert_rounds_as_the_reference_does("cpu")


def test_a_gpu_rounds_each_op_to_nearest_even(cuda):
    assert_rounds_as_the_reference_does(cuda)


def test_a_sum_does_not_stall_at_256():
    ones = np.ones(4096, DType.BF16.numpy)
    assert run_on("cpu", trace(ops.reduce_sum, ones), [ones])[0] == 4096


@pytest.mark.parametrize("count", [50, 500])
def test_constants_read_back(count):
    values = every_number()[::17][:count]
    text = print_graph(trace(lambda: ops.constant(values)))
    assert parse_graph(text).nodes[0].op.value.tobytes() == values.tobytes()


def test_older_versions_do_not_have_it():
    with pytest.raises(IRError, match="'bf16' needs `gradloom-ir 3`"):
        parse_graph("gradloom-ir 2\ngraph @main(%x: bf16[2]) { return %x }")
