"""Functions that ONNX lacks keep their digits when they are exported."""

import numpy as np
import pytest
from support.compare import evaluate, trace
from support.onnx_runtime import op_counts, run_model

from gradloom.compiler import ops
from gradloom.compiler.export import Traced, to_onnx

SIZES = np.float32([0, 1e-20, 1e-7, 1e-3, 0.5, 1, 4, 9, 1e8, np.inf, np.nan])
POINTS = np.concatenate([SIZES, -SIZES])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function", [ops.Erfc(), ops.Expm1(), ops.Log1p(), lambda x: ops.Rem()(x, 0.3)]
)
def test_tails_and_tiny_operands_survive(function):
    (found,) = run_model(to_onnx(Traced(trace(function, POINTS), {})), POINTS)
    np.testing.assert_allclose(found, np.ravel(evaluate(function, POINTS)), rtol=2e-6)


def test_a_gelu_uses_the_runtimes_erf():
    graph = trace(lambda x: x * 0.5 * ops.Erfc()(x * -(0.5**0.5)), POINTS)
    counts = op_counts(to_onnx(Traced(graph, {})))
    assert (counts["Erf"], counts["Exp"]) == (1, 0)
