"""The steps from which `random_graphs` builds: each maker emits one operation of a family."""

import copy
import math

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value, build_region, current_builder, dims
from gradloom.compiler.ir.dims import hint, is_symbolic

EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33)
_MOST_ELEMENTS = 4000
MAKERS = []


class Scope:
    """The values that the graph or region being built can use."""

    def __init__(self, rng, makers, dtypes, outermost=None, values=(), depth=0):
        self.rng, self.makers, self.dtypes = rng, makers, dtypes
        self.values, self.depth = list(values), depth
        self.arguments = {}
        self._outermost = outermost
        self._graph = current_builder().graph if outermost is None else outermost

    def chance(self, probability):
        return self.rng.random() < probability

    def grow(self, steps):
        for _ in range(steps):
            made = self.rng.choice(self.makers)(self)
            self.values += made if isinstance(made, list) else [made]

    def loose_ends(self):
        """Most of the values that nothing reads, and sometimes one that something does."""
        users = self._graph.users()
        ends = [value for value in self.values if not users[value] and self.chance(0.9)]
        return ends + self.rng.choices(self.values, k=self.rng.randint(not ends, 1))

    def dtype(self, kinds):
        fitting = [dtype for dtype in self.dtypes if dtype.numpy.kind in kinds]
        if DType.F32 in fitting and self.chance(0.75):
            return DType.F32
        return self.rng.choice(fitting or [DType.F32 if "f" in kinds else DType.I32])

    def varied(self, extent):
        """Stands where a symbolic graph may have a symbol in the place of a number."""
        return extent

    def margin(self, extent):
        """Like `varied`, for padding."""
        return extent

    def shape(self, rank):
        shape = [
            0 if self.chance(0.01) else self.varied(self.rng.choice(EXTENTS)) for _ in range(rank)
        ]
        while hint(math.prod(shape)) > _MOST_ELEMENTS // 2:
            shape[self.rng.randrange(rank)] = self.rng.randint(1, 3)
        return tuple(shape)

    def leaf(self, array):
        """An input, state or a constant. In a region it can only be a constant."""
        if self._outermost is None or self.chance(0.15):
            return ops.constant(array)
        param = self._outermost.add_param(TensorType.of(array), state=self.chance(0.25))
        self.arguments[param] = array
        return param

    def array(self, type, low=-9, high=9, scale=1.0):
        rng = np.random.default_rng(self.rng.getrandbits(32))
        if type.dtype.is_float:
            values = rng.standard_normal(type.shape) * scale
        elif type.dtype is DType.BOOL:
            values = rng.random(type.shape) < 0.5
        else:
            values = rng.integers(low if type.dtype.is_signed else 0, high + 1, type.shape)
        return np.asarray(values, type.dtype.numpy)

    def fresh(self, type, **options):
        self.values.append(self.leaf(self.array(type, **options)))
        return self.values[-1]

    def _recent(self, fits):
        """Later values are likelier, so that chains form."""
        found = [x for x in self.values if fits(x) and hint(x.type.size) <= _MOST_ELEMENTS]
        if not found or self.chance(0.05):
            return None
        return found[-1] if self.chance(0.5) else self.rng.choice(found)

    def pick(self, kinds="bfiu", ranks=range(6)):
        found = self._recent(lambda x: x.dtype.numpy.kind in kinds and x.rank in ranks)
        return found or self.fresh(
            TensorType(self.dtype(kinds), self.shape(self.rng.choice(ranks)))
        )

    def of_type(self, type, **options):
        found = self._recent(lambda x: x.type == type) if self.chance(0.6) else None
        return found or self.fresh(type, **options)

    def partner(self, x, dtype=None):
        """A value that broadcasts to the shape of x."""
        shape = x.shape
        if self.chance(0.4):
            shape = shape[self.rng.randint(0, x.rank) :]
            shape = tuple(1 if self.chance(0.4) else extent for extent in shape)
        return self.of_type(TensorType(dtype or x.dtype, shape))

    def image(self):
        found = self._recent(_is_image)
        rng = self.rng
        n, c, h, w = rng.randint(1, 3), rng.choice(EXTENTS), rng.randint(1, 7), rng.randint(1, 9)
        shape = self.varied(n), c, self.varied(h), self.varied(w)
        return found or self.fresh(TensorType(self.dtype("f"), shape))

    def successor(self, old):
        """A new value for state or for a loop variable: another value, or a step towards one."""
        other = self.of_type(old.type)
        if old.dtype is DType.BOOL or self.chance(0.3):
            return other
        return old * 0.75 + other * 0.25 if old.dtype.is_float else old + other

    def region(self, name, operands, finish):
        """A region of a few random steps, whose results are `finish(its scope, parameters)`."""

        def body(params):
            inner = copy.copy(self)
            Scope.__init__(inner, self.rng, self.makers, self.dtypes, None, params, self.depth + 1)
            inner.grow(self.rng.randint(0, 4 - self.depth))
            return finish(inner, params)

        return build_region(name, operands, body)

    def operands(self):
        return [self.pick("f"), *(self.pick() for _ in range(self.rng.randint(0, 2)))]


def _is_image(x):
    return x.rank == 4 and x.dtype.is_float and hint(x.type.size) and not is_symbolic(x.shape[1])


def maker(weight):
    def register(function):
        MAKERS.extend([function] * weight)
        return function

    return register


def _positive(x):
    return ops.Abs()(x) + 0.5


@maker(5)
def unary(s):
    x = s.pick("f")
    anywhere = [ops.Neg(), ops.Abs(), ops.Relu(), ops.Relu(), ops.Relu(0.75), ops.Floor()]
    anywhere += [ops.Round(), ops.Tanh(), ops.Sigmoid(), ops.Erf(), ops.Sin(), ops.Cos()]
    anywhere += [ops.Exp(), ops.Expm1(), ops.Erfc(), ops.StopGradient()]
    if s.chance(0.2):
        return s.rng.choice([ops.Sqrt(), ops.Log(), ops.Log1p()])(_positive(x))
    return s.rng.choice(anywhere)(x)


@maker(6)
def arithmetic(s):
    x = s.pick("fiu")
    y = s.rng.choice([0, 1, 2, 3]) if s.chance(0.15) else s.partner(x)
    if x.dtype.is_float and s.chance(0.25):
        if s.chance(0.5):
            return ops.Pow()(_positive(x), y)
        return ops.Rem()(y, _positive(x)) if s.chance(0.25) else y / _positive(x)
    op = s.rng.choice([ops.Add(), ops.Add(), ops.Sub(), ops.Mul(), ops.Maximum(), ops.Minimum()])
    return op(x, y) if s.chance(0.5) else op(y, x)


@maker(2)
def bitwise(s):
    x = s.pick("biu")
    choices = [ops.And(), ops.Or(), ops.Xor(), ops.Not()]
    if x.dtype.is_integer:
        choices += [ops.FloorDiv(), ops.ShiftRight(), ops.Neg(), ops.Abs()]
    op = s.rng.choice(choices)
    return op(x) if op.arity == 1 else op(x, s.partner(x))


@maker(2)
def selection(s):
    x = s.pick()
    if s.chance(0.3):
        return ops.select(s.partner(x, DType.BOOL), s.partner(x), x)
    mask = s.rng.choice([ops.Less(), ops.LessEqual(), ops.Equal()])(x, s.partner(x))
    return [mask, ops.select(mask, x, s.partner(x))] if s.chance(0.7) else mask


@maker(1)
def rounding(s):
    x = s.pick("f")
    if s.chance(0.5) or not hint(x.type.size):
        return ops.Clamp()(x, s.partner(x), s.partner(x))
    axis = s.rng.randrange(-1, x.rank)
    high = _positive(s.fresh(TensorType(x.dtype, (1 if axis < 0 else x.shape[axis],))))
    return ops.FakeQuant(4, s.chance(0.5), s.chance(0.5), axis)(x, high * -0.7, high)


@maker(2)
def conversion(s):
    return ops.Cast(s.rng.choice([*s.dtypes, DType.F32]))(s.pick())


@maker(3)
def reduction(s):
    x = s.pick("fiu", range(1, 6))
    axes = tuple(s.rng.sample(range(x.rank), s.rng.randint(0 if s.chance(0.1) else 1, x.rank)))
    kind = s.rng.choice([ops.ReduceSum] * 3 + [ops.ReduceMax, ops.ReduceMin, ops.ReduceProd])
    if kind is ops.ReduceProd and x.dtype.is_float:
        x = ops.Tanh()(x) * 0.125 + 1
    reduced = kind(axes)(x)
    return x - kind(axes).restore(reduced, x.shape) if s.chance(0.3) else reduced


@maker(2)
def reshaping(s):
    x = s.pick()
    factors = [1] * s.rng.randint(0, 1)
    for extent in x.shape:
        divisor = s.rng.choice(_divisors(extent) or [1])
        factors += [extent] if divisor in (1, extent) else [divisor, extent // divisor]
    if s.chance(0.3):
        s.rng.shuffle(factors)
    while len(factors) > 5 or (len(factors) > 1 and s.chance(0.5)):
        at = s.rng.randrange(len(factors) - 1)
        factors[at : at + 2] = [factors[at] * factors[at + 1]]
    return ops.Reshape(tuple(factors))(x)


def _divisors(extent):
    if not is_symbolic(extent):
        return [d for d in range(1, extent + 1) if extent % d == 0]
    symbols = map(dims.symbol, sorted(dims.symbols_in(extent)))
    return [d for d in (1, 2, 3, *symbols) if dims.exact_quotient(extent, d) is not None]


@maker(2)
def transposition(s):
    x = s.pick(ranks=range(2, 6))
    return ops.transpose(x, s.rng.sample(range(x.rank), x.rank))


@maker(1)
def broadcasting(s):
    x = s.pick(ranks=range(5))
    shape = [s.varied(s.rng.randint(1, 3)) if extent == 1 else extent for extent in x.shape]
    return ops.Broadcast((*[s.rng.randint(1, 3)] * s.rng.randint(0, 1), *shape))(x)


@maker(2)
def slicing(s):
    x = s.pick(ranks=range(1, 6))
    axes = [_strided(s, extent) if s.chance(0.6) else (0, 1, extent) for extent in x.shape]
    start, step, shape = zip(*axes, strict=True)
    part = ops.Slice(start, step, shape)(x)
    return ops.Pad(start, step, x.shape)(part) if s.chance(0.3) else part


def _strided(s, extent):
    if extent == 0:
        return 0, 1, 0
    if is_symbolic(extent):
        step, some = s.rng.choice([1, 1, 2, 3]), dims.minimum(extent, s.rng.randint(1, 4))
        start = s.rng.choice([0, 0, 1, extent - 1, extent // 2, extent - some])
        length = s.rng.choice([(extent - start + step - 1) // step] * 3 + [1])
        return (start, step, length) if s.chance(0.8) else (extent - 1 - start, -step, length)
    start, step = s.rng.randrange(extent), s.rng.choice([1, 1, 2, 3, -1, -2])
    return start, step, s.rng.randint(1, len(range(extent)[start::step]))


@maker(1)
def padding(s):
    x = s.pick(ranks=range(1, 5))
    return ops.pad(
        x, [tuple(map(s.margin, (s.rng.randint(0, 1), s.rng.choice([0, 0, 2])))) for _ in x.shape]
    )


@maker(2)
def concatenation(s):
    x = s.pick(ranks=range(1, 6))
    axis, parts = s.rng.randrange(x.rank), [x]
    for _ in range(s.rng.randint(0, 2)):
        shape = list(x.shape)
        shape[axis] = s.rng.choice([shape[axis], shape[axis], 0, 1, s.varied(3)])
        parts.append(s.of_type(x.type.with_shape(tuple(shape))))
    return ops.Concat(axis)(*s.rng.sample(parts, len(parts)))


@maker(2)
def indexing(s):
    """Some of the indices are out of range."""
    x = s.pick(ranks=range(1, 5))
    axis, dtype = s.rng.randrange(x.rank), s.dtype("iu")
    if x.dtype is not DType.BOOL and s.chance(0.4):
        length = s.varied(s.rng.randint(1, 6))
        type = TensorType(dtype, x.shape[axis : axis + s.rng.randint(0, 2)])
        return ops.ScatterAdd(length, axis)(x, s.fresh(type, low=-1, high=hint(length)))
    type = TensorType(
        dtype, tuple(s.varied(s.rng.randint(1, 3)) for _ in range(s.rng.randint(0, 2)))
    )
    return ops.Gather(axis)(x, s.fresh(type, low=-1, high=min(hint(x.shape[axis]), 100)))


@maker(1)
def generation(s):
    if s.chance(0.4):
        return ops.Iota(s.varied(s.rng.choice(EXTENTS)), s.dtype("iu"))()
    key = [s.fresh(TensorType(DType.U32), high=2**32 - 1) for _ in range(2)]
    return ops.RandomUniform(s.pick().shape)(*key)


@maker(3)
def matmul(s):
    a = s.pick("f", range(2, 5))
    op = ops.Matmul(s.chance(0.5), s.chance(0.5))
    depth, columns = a.shape[-2 if op.transpose_a else -1], s.varied(s.rng.choice(EXTENTS))
    matrix = (columns, depth) if op.transpose_b else (depth, columns)
    return op(
        a, s.of_type(a.type.with_shape((*a.shape[:-2], *matrix)), scale=(hint(depth) + 1) ** -0.5)
    )


def _window(s, image, *, dilated):
    """(kernel, stride, padding, dilation) that fit the image."""
    axes = []
    for extent in image.shape[2:]:
        kernel, dilation = s.rng.choice([1, 2, 3, 3, 5]), 2 if dilated and s.chance(0.2) else 1
        most = kernel if dilated else kernel - 1
        pads = (s.rng.randint(0, most), s.rng.randint(0, most)) if s.chance(0.6) else (0, 0)
        if hint(extent) + sum(pads) <= (kernel - 1) * dilation:
            kernel, pads = 1, (0, 0)
        stride = s.rng.choice([1, 1, 2, 3])
        if is_symbolic(extent) and s.chance(0.4):
            pads = same_padding(extent, (kernel - 1) * dilation + 1, stride)
        axes.append((kernel, stride, pads, dilation))
    return zip(*axes, strict=True)


def same_padding(extent, span, stride):
    """It depends on the extent, unless the stride is one."""
    total = dims.maximum((extent - 1) // stride * stride + span - extent, 0)
    return total // 2, total - total // 2


@maker(4)
def convolution(s):
    image = s.image()
    kernel, stride, pads, dilation = _window(s, image, dilated=True)
    channels = image.shape[1]
    divisors = [d for d in range(1, channels + 1) if channels % d == 0]
    groups = s.rng.choice([1, 1, channels, s.rng.choice(divisors)])
    filters = groups * s.rng.choice(EXTENTS if groups == 1 else (1, 1, 2, 3))
    type = image.type.with_shape((filters, channels // groups, *kernel))
    filter = s.of_type(type, scale=math.prod(type.shape[1:]) ** -0.5)
    op = ops.Conv(stride, pads, dilation, groups)
    if s.chance(0.7):
        return op(image, filter)
    grad = s.of_type(op.infer(image.type, type))
    return op.to_image(grad, filter, image) if s.chance(0.5) else op.to_filter(image, grad, filter)


@maker(3)
def pooling(s):
    image = s.image()
    kernel, stride, pads, _ = _window(s, image, dilated=False)
    geometry, size = (kernel, stride, pads), image.shape[2:]
    if s.chance(0.4):
        total = ops.SumPool(*geometry)(image)
        return ops.SumUnpool(*geometry, size)(total * 0.25) if s.chance(0.3) else total
    largest, taps = ops.MaxPool(*geometry).emit(image)
    if s.chance(0.6):
        return largest
    if s.chance(0.5):
        return [largest, ops.MaxUnpool(*geometry, size)(s.of_type(largest.type), taps)]
    return [largest, ops.PickPool(*geometry)(s.of_type(image.type), taps)]


@maker(2)
def normalization(s):
    x = s.pick("f", range(2, 5))
    axis = 1 if s.chance(0.7) else s.rng.randrange(x.rank)
    vector = x.type.with_shape((x.shape[axis],))
    gamma, beta = s.of_type(vector), s.of_type(vector)
    if s.chance(0.6):
        return ops.BatchNorm(axis, 1e-2).emit(x, gamma, beta)[::-1]
    mean, variance = s.of_type(vector), _positive(s.of_type(vector))
    return ops.BatchNormInference(axis, 1e-2)(x, gamma, beta, mean, variance)


@maker(2)
def softmax(s):
    x = s.pick("f", range(1, 5))
    axis = s.rng.randrange(x.rank)
    if s.chance(0.5) or not hint(x.type.size):
        return ops.LogSoftmax(axis)(x)
    return ops.SoftmaxCrossEntropy(axis)(x, ops.softmax(s.of_type(x.type), axis))


@maker(1)
def check(s):
    x = s.pick()
    ops.Check("a value is not a number").emit(ops.reduce_all(ops.equal(x, x)))
    return []


@maker(2)
def branch(s):
    if s.depth > 1:
        return []
    operands = s.operands()
    flag = s.of_type(ops.FLAG) if s.chance(0.5) else ops.reduce_sum(operands[0]) > 0.125
    then = s.region("then", operands, lambda inner, _: inner.loose_ends()[-3:])
    otherwise = s.region(
        "otherwise", operands, lambda inner, _: [inner.of_type(x.type) for x in then.results]
    )
    return ops.If().emit(flag, *operands, regions=[then, otherwise])


@maker(2)
def loop(s):
    if s.depth > 1:
        return []
    carried, fixed = s.operands(), s.operands()[1:]
    limit = s.fresh(TensorType(DType.I32), low=0, high=3)
    operands = [ops.constant(0, DType.I32), *carried, *fixed, limit]

    def step(inner, params):
        return [params[0] + 1, *map(inner.successor, params[1 : 1 + len(carried)])]

    test = build_region("test", operands, lambda params: [params[0] < params[-1]])
    regions = [test, s.region("body", operands, step)]
    return ops.While(1 + len(carried)).emit(*operands, regions=regions)


@maker(1)
def scan(s):
    """Often a recurrent layer, whose products the passes move, and often under a gradient."""
    if s.depth > 1:
        return []
    length = 0 if s.chance(0.05) else s.varied(s.rng.choice([1, 2, 3, 3, 4, 6]))
    carried = [s.pick("f", [2]), *(s.pick() for _ in range(s.rng.randint(0, 1)))]
    width = carried[0].shape[1]
    square = carried[0].type.with_shape((width, width))
    weights = [s.of_type(square, scale=(hint(width) + 1) ** -0.5) for _ in range(2)]
    slices = [carried[0].type, *(s.pick(ranks=range(4)).type for _ in range(s.rng.randint(0, 1)))]
    sequences = [s.of_type(x.with_shape((length, *x.shape))) for x in slices]
    op = ops.Scan(length, len(carried), len(sequences), s.chance(0.3))

    def step(inner, params):
        state, (w_x, w_h, *_), (x, *_) = op.split(params)
        new = list(map(inner.successor, state))
        if s.chance(0.7):
            first, second, third = (ops.Matmul(False, s.chance(0.5)) for _ in range(3))
            new[0] = ops.Tanh()(first(x, w_x) + second(state[0], w_h) + new[0])
            inner.values += [new[0], third(new[0], w_x)]
        return [*new, *inner.loose_ends()[-2:]]

    def run(scope, operands):
        whole = operands[: -len(slices)]
        return op.emit(
            *operands, regions=[scope.region("body", [*whole, *map(Value, slices)], step)]
        )

    operands = [*carried, *weights, *s.operands()[1:], *sequences]
    return run(s, operands) if s.chance(0.5) else _differentiated(s, operands, run)


@maker(3)
def gradient(s):
    if s.depth > 1:
        return []

    def finish(inner, params):
        inner.grow(3)
        return inner.loose_ends()

    return _differentiated(s, [s.image() if s.chance(0.4) else s.pick("f"), *s.operands()], finish)


def _differentiated(s, operands, finish):
    body = s.region("forward", operands, finish)
    seeds = [s.of_type(x.type) for x in body.results]
    wrt = tuple(number for number in range(len(operands)) if number == 0 or s.chance(0.7))
    return ops.Grad(wrt).emit(*operands, *seeds, regions=[body])


@maker(1)
def custom_gradient(s):
    x = s.pick("f")
    forward = build_region("forward", [x], lambda p: [ops.Tanh()(p[0])])
    backward = build_region("backward", [x] * 3, lambda p: [p[2] * (1 - p[1] * p[1])])
    return ops.CustomGradient().emit(x, regions=[forward, backward])
