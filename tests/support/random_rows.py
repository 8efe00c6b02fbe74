"""Random graphs of reductions along rows, and of the ops that may or may not join them."""

import random

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, TensorType


def random_rows(seed, size=14):
    """Square shapes and transposes tempt a kernel to read what belongs to another row."""
    rng = random.Random(seed)
    length = rng.choice([2, 4, 6, 12, 33, 40, 136, 600])
    outer, inner = rng.choice([(1, 1), (1, 3), (2, 5), (7, 4), (1, min(length, 40)), (2, 3)])
    shapes = (outer, inner, length), (outer * inner, length)
    graph = Graph()
    full = [graph.add_param(TensorType(DType.F32, x), state=True) for x in shapes]
    vector = graph.add_param(TensorType(DType.F32, (length,)), state=True)
    weights = graph.add_param(TensorType(DType.F32, (length, length)))

    def step(x, other):
        last, kind = x.rank - 1, rng.choice([ops.ReduceSum, ops.ReduceMax, ops.ReduceMin])
        scale = 1 / length if kind is ops.ReduceSum else 1
        match rng.randrange(9):
            case 0 | 1 | 2:
                return x - kind((last,)).keeping_axes(ops.reshape(other, x.shape)) * scale
            case 3:
                graph.results.append(ops.Abs()(kind((last,))(x)))
            case 4:
                graph.results.append(columns := kind(tuple(range(last)))(x))
                graph.updates[vector] = vector + columns
                return x + columns if rng.random() < 0.3 else x * vector
            case 5 if x.shape == (length, length):
                return ops.transpose(x, (1, 0)) + kind((last,))(x)
            case 6:
                return ops.Matmul()(ops.reshape(x, shapes[1]), weights) / length + vector
        return ops.Tanh()(x + ops.reshape(other, x.shape))

    with Builder(graph):
        for _ in range(size):
            full.append(step(rng.choice(full[-3:]), rng.choice(full)))
        graph.results += [full[-1], rng.choice(full)]
        graph.updates[full[1]] = ops.reshape(rng.choice(full[2:]), shapes[1])
    return graph
