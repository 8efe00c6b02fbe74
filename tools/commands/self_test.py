"""Compiles and runs one small kernel. `gradloom doctor` starts this as a process of its own."""

import sys

import numpy as np

from gradloom.compiler.errors import GradloomError, MismatchError
from gradloom.compiler.ir.parser import parse_graph
from gradloom.runtime import compile_graph

_GRAPH = """
graph @self_test(%x: f32[37,24], %w: f32[24,40]) {
  %product = matmul(%x, %w) : f32[37,40]
  %y = relu(%product) : f32[37,40]
  return %y
}
"""


def self_test(device: str) -> None:
    """The operands are small whole numbers, so that the result is exact."""
    graph, random = parse_graph(_GRAPH), np.random.default_rng(0)
    x, w = (random.integers(-8, 8, x.shape).astype(np.float32) for x in graph.inputs)
    (result,) = compile_graph(graph, device=device).run([x, w])
    if not np.array_equal(result, np.maximum(x @ w, 0)):
        raise MismatchError(f"a matrix product on the {device} device differs from NumPy's")


if __name__ == "__main__":
    try:
        self_test(sys.argv[1] if sys.argv[1:] else "cpu")
    except GradloomError as error:
        sys.exit(str(error))
    print("compiled and ran a matrix product, which equals NumPy's")
