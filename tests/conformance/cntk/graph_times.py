"""Matrix products: ranks, operand order, inferred weights and sparse inputs."""

# reference: cntk-2.7
import cntk as C

from probe import data, record, record_error


def report(name, y, feed):
    """Record y in training mode, and the gradients of a weighted sum of it."""
    feed = {v: feed[v] for v in feed if v in y.arguments}
    wrt = [v for v in feed if v.needs_gradient] + list(y.parameters)
    state, values = y.forward(feed, [y.output], {y.output})
    value = values[y.output]
    record(name, value, atol=5e-5)
    grads = y.backward(state, {y.output: data(99, *value.shape)}, set(wrt))
    for i, v in enumerate(wrt):
        record("%s/grad%d" % (name, i), grads[v], rtol=1e-3, atol=2e-4)


def weight(seed, *shape):
    return C.parameter(init=data(seed, *shape))


vector = C.input_variable(4, needs_gradient=True)
matrix = C.input_variable((3, 4), needs_gradient=True)
other = C.input_variable((4, 2), needs_gradient=True)
cube = C.input_variable((2, 3, 4), needs_gradient=True)
feed = {
    vector: data(1, 5, 4),
    matrix: data(2, 5, 3, 4),
    other: data(3, 5, 4, 2),
    cube: data(4, 5, 2, 3, 4),
}

report("vector by matrix", C.times(vector, weight(5, 4, 2)), feed)
report("matrix by matrix", C.times(matrix, weight(6, 4, 2)), feed)
report("operator", matrix @ weight(6, 4, 2), feed)
report("weight on the left", C.times(weight(7, 2, 3), matrix), feed)
report("both batched", C.times(matrix, other), feed)
report("two axes contracted", C.times(cube, weight(8, 3, 4, 2)), feed)
report("three axes contracted", C.times(cube, weight(9, 2, 3, 4, 5)), feed)
report("output rank 2", C.times(matrix, weight(10, 4, 2, 3), output_rank=2), feed)
report("times_transpose", C.times_transpose(vector, weight(11, 3, 4)), feed)

for kept in (0, 1, 2):
    w = C.parameter((C.InferredDimension, 2), init=0)
    y = C.times(cube, w, infer_input_rank_to_map=kept)
    record("inferred shape %d" % kept, w.shape)
    w.value = data(12, *w.shape)
    report("inferred %d" % kept, y, feed)

word = C.input_variable(6, is_sparse=True)
record("sparse input", C.times(word, weight(13, 6, 3)).eval({word: C.Value.one_hot([4, 0, 4], 6)}))
record_error(
    "inner sizes differ", lambda: C.times(vector, weight(14, 5, 2)).eval({vector: feed[vector]})
)
