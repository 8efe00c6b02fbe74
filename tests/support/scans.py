"""Small recurrent networks, written for `ops.scan` or for a loop that is written out."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, inline
from support.compare import trace

matmul, sigmoid, tanh = ops.Matmul(), ops.Sigmoid(), ops.Tanh()


def unrolled(step, starts, sequences, *, length=None, reverse=False):
    length, carried, rows = length or sequences[0].shape[0], list(starts), {}
    for turn in range(length)[:: -1 if reverse else 1]:
        slices = [ops.reshape(ops.narrow(x, 0, turn, 1), x.shape[1:]) for x in sequences]
        carried, rows[turn] = step(list(carried), slices)
    columns = zip(*(rows[turn] for turn in range(length)), strict=True)
    return carried, [ops.Concat(0)(*(ops.reshape(x, (1, *x.shape)) for x in xs)) for xs in columns]


def with_gradients(graph):
    """It takes a seed for each result too, and gives the gradient of each parameter too."""
    wrt = tuple(n for n, x in enumerate(graph.params) if x.dtype.is_float)
    types = [x.type for x in (*graph.params, *graph.results)]
    request = trace(lambda *xs: inline(graph, xs), *types[: len(graph.params)])
    return trace(lambda *xs: ops.Grad(wrt).emit(*xs, regions=[request]), *types)


def lstm(loop, x, h, w_x, w_h, bias):
    def step(state, slices):
        total = matmul(slices[0], w_x) + bias + ops.Matmul(False, True)(state[0], w_h)
        write, keep, candidate, show = ops.split(total, 1, [h.shape[1]] * 4)
        memory = sigmoid(keep) * state[1] + sigmoid(write) * tanh(candidate)
        output = sigmoid(show) * tanh(memory)
        return [output, memory], [output]

    finals, stacks = loop(step, [h, ops.full(h.type, 0)], [x])
    return [*stacks, finals[1]]


def decoder(loop, memory, h, table, head, lengths):
    """Feeds back its own choice, attends to a memory, and has an output layer."""

    def step(state, slices):
        weights = ops.softmax(ops.reduce_sum(memory * ops.reshape(state[0], (2, 1, 4)), (2,)), 1)
        context = ops.reshape(matmul(ops.reshape(weights, (2, 1, 3)), memory), (2, 4))
        new = tanh(context + ops.Gather()(table, state[1]) * ops.exp(tanh(h)))
        choice = ops.cast(ops.reduce_sum(new, (1,)) > 0, DType.I32) + 3
        return [new, choice], [ops.softmax(matmul(new, head), 1) * slices[0]]

    return loop(step, [h, ops.constant([1, 2], DType.I32)], [lengths])[1]


def nested(loop, x, w):
    """Two directions, with carried values that change places, and no sequence outermost."""

    def inner(state, slices):
        return [tanh(matmul(w, state[0]) + slices[0])], [state[0], slices[0]]

    def middle(state, slices):
        (last,), (before, same) = loop(inner, state[:1], slices, reverse=True)
        return [state[1] * 0.5, last], [before * same]

    def outer(state, _):
        finals, (stack,) = loop(middle, [state[0], -state[0]], [x * state[1]])
        return [finals[0] + finals[1], state[1]], [stack]

    start = ops.reduce_sum(x, (0, 1)) * 0.1
    finals, stacks = loop(outer, [start, ops.reduce_sum(w, (0, 1))], [], length=2)
    return [*finals, *stacks]


def convolutional(loop, x, w_x, w_h):
    conv = ops.Conv(padding=((1, 1), (1, 1)))

    def step(state, slices):
        new = tanh((conv(slices[0], w_x) + conv(state[0], w_h)) * 0.2)
        return [new], [new]

    return loop(step, [ops.reduce_sum(x, (0,))], [x], reverse=True)[1]


CASES = {
    "lstm": (lstm, lambda t: [(t, 2, 3), (2, 5), (3, 20), (20, 5), (20,)]),
    "decoder": (decoder, lambda t: [(2, 3, 4), (2, 4), (9, 4), (4, 6), (t,)]),
    "nested": (nested, lambda t: [(t, 2, 3, 2), (3, 3)]),
    "convolutional": (convolutional, lambda t: [(t, 1, 6, 3, 3), (6, 6, 3, 3), (6, 6, 3, 3)]),
}
"""Each with its operands' shapes at a length."""
