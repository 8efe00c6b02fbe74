"""Each of CNTK 1's nodes as primitives. It counts axes from 1, starting at Python's last."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gradloom.compiler.ir import Shape
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk._modelfile.brainscript.node_layouts import PLAIN
from gradloom.frontends.cntk._modelfile.brainscript.stored_network import StoredNode
from gradloom.frontends.cntk._modelfile.dictionary import FormatError
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable
from gradloom.frontends.common.script.location import unsupported

PRIMITIVES = {op: op for op in PLAIN} | {
    "Cosine": "Cos",
    "RectifiedLinear": "ReLU",
    "ExponentialLinearUnit": "ELU",
    "Pass": "NoOp",
    "If": "Select",
    "SquareError": "SquaredError",
}
OPERAND_ORDERS = {
    "ClassificationError": (1, 0, 2),
    "Logistic": (1, 0, 2),
    "CrossEntropyWithSoftmax": (1, 0),
    "GatherPacked": (1, 0),
    "ScatterPacked": (2, 1, 0),
    "Clip": (2, 0, 1),
    "OptimizedRNNStack": (1, 0),
}
"""Where the file has each of the primitive's operands."""
NO_SEQUENCE = "__noSequenceAxis"
AXIS_GROUPS = {0: Axis.all_static_axes(), -1: Axis.all_axes(), -3: Axis.default_batch_axis()}
_ALONG_THE_SEQUENCE = -2
_EARLY_CELLS = {"LSTM": "lstm", "GRU": "gru", "RNN_RELU": "rnnReLU", "RNN_TANH": "rnnTanh"}


@dataclass
class NodeMaker:
    """Makes the primitives of one stored node."""

    node: StoredNode
    version: int
    unshared: set[Variable] = field(default_factory=set)
    """Its parameters and constants that no other node reads."""

    def __getitem__(self, key: str) -> Any:
        return self.node.fields[key]

    def __call__(self, op: str, *operands: Variable, **attributes: Any) -> Variable:
        return make_node(op, list(operands), attributes).outputs[0]

    def constant(self, value: Any) -> Variable:
        return Constant(value, dtype=self.node.dtype)

    def reshaped(self, x: Variable, shape: Shape) -> Variable:
        """A parameter itself takes the shape if it can, as in CNTK 2."""
        if x.shape == shape:
            return x
        if x not in self.unshared or not isinstance(x, Parameter | Constant):
            return self("Reshape", x, shape=shape, begin=0, end=None)
        if x.is_parameter:
            return Parameter(shape, x.value.reshape(shape), x.dtype, name=x.name)
        return Constant(x.value.reshape(shape), shape, x.dtype, name=x.name)

    def with_rank(self, x: Variable, rank: int) -> Variable:
        """Every tensor has further axes of one, if a node asks for them."""
        if not 0 < rank <= 12:
            raise FormatError(f"is damaged: it refers to axis {rank}")
        return self.reshaped(x, (1,) * (rank - len(x.shape)) + x.shape)

    def total(self, x: Variable) -> Variable:
        return self("ReduceElements", x, how="Sum", axes=[Axis.all_axes()], keep=False)

    def refusal(self, what: str) -> Exception:
        return unsupported(f"{what}, as in the {self.node.op} '{self.node.name[:80]}'")


Meaning = Callable[..., Variable]


def _primitive(make: NodeMaker, *operands: Variable) -> Variable:
    return make(PRIMITIVES[make.node.op], *operands)


def _times(make: NodeMaker, weights: Variable, x: Variable) -> Variable:
    rank = make["output_rank"]
    if not weights.shape or not x.shape:
        return make("ElementTimes", weights, x)
    if rank == len(weights.shape):  # Nothing is summed over.
        return make("ElementTimes", weights, make.reshaped(x, x.shape + (1,) * rank))
    if len(weights.shape) == 2 and rank == 1:  # A matrix may stand for several flattened axes.
        tails = (x.shape[-count:] for count in range(1, len(x.shape) + 1))
        inner = next((t for t in tails if math.prod(t) == weights.shape[0]), weights.shape[:1])
        weights = make.reshaped(weights, (*inner, weights.shape[1]))
    product = make("Times", weights, x, output_rank=rank, infer_rank=max(make["infer_rank"], -1))
    return make("SequenceSum", product) if make["infer_rank"] == _ALONG_THE_SEQUENCE else product


def _look_up(make: NodeMaker, table: Variable, words: Variable) -> Variable:
    """A sample may hold several words, end to end."""
    size, width = table.shape
    count = math.prod(words.shape) // size
    words = make.reshaped(words, (count, size) if count > 1 else (size,))
    rows = make("Times", table, words, output_rank=1, infer_rank=-1)
    return make.reshaped(rows, (count * width,))


def _outer_product(make: NodeMaker, a: Variable, b: Variable) -> Variable:
    a, b = make.reshaped(a, (math.prod(a.shape),)), make.reshaped(b, (math.prod(b.shape), 1))
    return make.reshaped(make("ElementTimes", a, b), (a.shape[0] * b.shape[0],))


def _delay(make: NodeMaker, x: Variable, *start: Variable) -> Variable:
    if make["offset"] <= 0:
        raise FormatError(f"is damaged: it has a delay of {make['offset']} steps")
    return make(make.node.op, x, *start or [make.constant(make["start"])], offset=make["offset"])


def _rnn_stack(make: NodeMaker, x: Variable, weights: Variable) -> Variable:
    if make["axis"] != -1:
        raise make.refusal("a recurrence along a static axis")
    x, weights = (weights, x) if make.version < 14 else (x, weights)
    return make(
        "OptimizedRNNStack",
        x,
        weights,
        hidden_size=make["hidden_size"],
        layers=make["layers"],
        bidirectional=bool(make["bidirectional"]),
        cell=_EARLY_CELLS.get(make["cell"], make["cell"]),
    )


def _reshape(make: NodeMaker, x: Variable) -> Variable:
    """An edge of 0 is the operand's own, and an extent of 0 is inferred."""
    first, stop = max(make["begin"] - 1, 0), make["end"] - 1 if make["end"] else len(x.shape)
    old = make.with_rank(x, stop).shape if stop else x.shape
    middle = tuple(extent or -1 for extent in make["shape"])
    shape = old[: len(old) - stop] + middle + old[len(old) - first :]
    return make("Reshape", x, shape=shape, begin=0, end=None)


def _early_reshape(make: NodeMaker, x: Variable) -> Variable:
    if make["rows"] != math.prod(x.shape):
        raise make.refusal("a reshape that joins or splits steps")
    shape = make["shape"] if math.prod(make["shape"]) == make["rows"] else (make["rows"],)
    return make("Reshape", x, shape=shape, begin=0, end=None)


def _transpose(make: NodeMaker, x: Variable) -> Variable:
    if swap := make["axes"].get("swap"):
        return make("TransposeAxes", make.with_rank(x, max(swap)), swap=[-axis for axis in swap])
    return make("TransposeAxes", x, order=[-1 - axis for axis in make["axes"]["order"][::-1]])


def _slice(make: NodeMaker, x: Variable) -> Variable:
    x = make.with_rank(x, max(axis for axis, *_ in make["cuts"]))
    return make("Slice", x, cuts=[(-axis, *rest) for axis, *rest in make["cuts"]])


def _repeat(make: NodeMaker, x: Variable) -> Variable:
    """Along the last stored axis. Broadcasting costs nothing, whatever count a file claims."""
    first, *rest = make.with_rank(x, max(len(x.shape), 1)).shape
    if make["count"] * math.prod(x.shape) >= 1 << 24:
        raise FormatError(f"is damaged: it repeats a tensor {make['count']} times")
    ones = Constant(1, (make["count"], 1, *[1] * len(rest)), x.dtype)
    return make.reshaped(make("ElementTimes", x, ones), (make["count"] * first, *rest))


def _reduce(make: NodeMaker, x: Variable) -> Variable:
    how, axes = make["how"].replace("Plus", "Sum"), make["axes"]
    if _ALONG_THE_SEQUENCE in axes:
        if how != "Sum" or len(axes) > 1:
            raise make.refusal(f"the reduction {how} along a sequence")
        return make("SequenceSum", x)
    x = make.with_rank(x, max(axes)) if max(axes) > 0 else x
    axes = [-axis if axis > 0 else AXIS_GROUPS[axis] for axis in axes]
    return make("ReduceElements", x, how=how, axes=axes, keep=make["keep"])


def _where(make: NodeMaker, condition: Variable) -> Variable:
    if make["axis"].startswith(NO_SEQUENCE):
        return make("Where", condition, growth=(0, 1))
    return make("Where", condition, growth=None, axis=sequence_axis(make["axis"]).name)


def sequence_axis(name: str) -> Axis:
    return Axis(name) if name and not name.startswith("*") else Axis.default_dynamic_axis()


def _normalize(make: NodeMaker, x: Variable, mean: Variable, scale: Variable) -> Variable:
    mean, scale = (make.reshaped(statistic, x.shape) for statistic in (mean, scale))
    if make.node.op == "PerDimMeanVarNormalization":
        return make("ElementTimes", make("Minus", x, mean), scale)
    return make("Plus", make("ElementTimes", x, make("Reciprocal", scale)), mean)


MEANINGS: dict[str, Meaning] = dict.fromkeys(PRIMITIVES, _primitive) | {
    "Times": _times,
    "TransposeTimes": lambda make, weights, x: make("TransposeTimes", weights, x),
    "DiagTimes": lambda make, scale, x: make("ElementTimes", make.reshaped(scale, x.shape[-1:]), x),
    "LookupTable": _look_up,
    "KhatriRaoProduct": _outer_product,
    "PastValue": _delay,
    "FutureValue": _delay,
    "OptimizedRNNStack": _rnn_stack,
    "Reshape": _reshape,
    "LegacyReshape": _early_reshape,
    "TransposeDimensions": _transpose,
    "Slice": _slice,
    "RowStack": lambda make, *parts: make(
        "Splice", make.with_rank(parts[0], make["axis"]), *parts[1:], axis=-make["axis"]
    ),
    "RowRepeat": _repeat,
    "ReduceElements": _reduce,
    "SumElements": NodeMaker.total,
    "SumColumnElements": lambda make, x: make(
        "ReduceElements", make.reshaped(x, (math.prod(x.shape),)), how="Sum", axes=[0], keep=True
    ),
    "Where": _where,
    "UnpackSequence": lambda make, x: make("UnpackSequence", x, fill=make["fill"], has_mask=False),
    "PerDimMeanVarNormalization": _normalize,
    "PerDimMeanVarDeNormalization": _normalize,
    # The rate was the trainer's to set, so the file has none.
    "Dropout": lambda make, x: make("Dropout", x, rate=0.0, seed=make["seed"] % 2**31),
    "CrossEntropy": lambda make, labels, chances: make(
        "Negate", make.total(make("ElementTimes", labels, make("Log", chances)))
    ),
    "MatrixL1Reg": lambda make, x: make.total(make("Abs", x)),
    "MatrixL2Reg": lambda make, x: make("Sqrt", make.total(make("ElementTimes", x, x))),
    "ForwardBackward": lambda make, *pair: make(
        "ForwardBackward", *pair, blank=make["blank"], delay=make["delay"]
    ),
    "EditDistanceError": lambda make, *pair: make(
        "EditDistanceError",
        *pair,
        penalties=[make[key] for key in ("substitution", "deletion", "insertion")],
        squash=make["squash"],
        ignored=make["ignored"],
    ),
}
