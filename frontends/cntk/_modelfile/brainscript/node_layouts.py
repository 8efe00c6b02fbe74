"""What a CNTK 1 file stores for each kind of node, in each version of the format.

Nothing gives a node's length, so the file cannot be read past a kind that is not listed here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from gradloom.frontends.cntk._modelfile.brainscript.binary_fields import FieldReader, FieldWriter

Fields = dict[str, Any]
NEWEST = 31
CHANNELS_FIRST = 1
"""Of an image's two layouts, the one that BrainScript calls "cudnn"."""


class StoredField(NamedTuple):
    key: str
    kind: str
    """A code of `struct`, or the method that reads and writes it."""
    since: int = 1
    default: Any = 0
    """Its value in an older file, and what is written if it is not given."""
    until: int = NEWEST


_F = StoredField
_INPUT = [
    _F("rows", "Q"),
    _F("columns", "Q"),
    _F("shape", "shape_or_image"),
    _F("axis", "axis_name", 8, ""),
    _F("rate", "f", 10),
]
_PRODUCT = [_F("output_rank", "Q", 3, 1), _F("infer_rank", "i", 12, -1)]
_WINDOW = [
    _F("window", "shape"),
    _F("maps", "shape", default=(1,)),
    _F("strides", "shape"),
    _F("sharing", "flags", default=[True]),
    _F("automatic", "flags"),
    _F("lower", "shape"),
    _F("upper", "shape"),
    _F("pooling", "i"),
    _F("layout", "i", default=CHANNELS_FIRST),
    _F("workspace", "Q"),
    _F("transpose", "?", 9, False),
    _F("output_shape", "shape", 20, (0,)),
    _F("ceil", "?", 21, False),
    _F("include_pad", "?", 23, False),
]
_IMAGE_POOL = [
    _F("width", "I"),
    _F("layout", "I"),
    *(_F(key, "Q") for key in ("height", "across", "down")),
]
_DELAY = [
    _F("offset", "i"),
    _F("rows", "Q", until=3),
    _F("columns", "Q", until=3),
    _F("shape", "shape", 4, ()),
    _F("start", "element", 2, 0.1),
]
_STATISTIC = [_F("is_computed", "?"), _F("value", "matrix")]
_PLAIN = """
    Abs Acos Asin Asinh Atan Atanh Cosh Exp Floor Hardmax Log LogSoftmax Negate Reciprocal Sigmoid
    Sin Sinh Softmax Sqrt StableSigmoid StopGradient Tan Tanh LabelsToGraph
    Plus Minus ElementTimes LogPlus Pow Equal NotEqual Less LessEqual Greater GreaterEqual Clip
    CosDistance Logistic CrossEntropyWithSoftmax ClassificationError
    PackedIndex GatherPacked ScatterPacked ReconcileDynamicAxis
"""
PLAIN = _PLAIN.split()
"""Those that have no fields, and are CNTK 2's primitives of the same names."""
_WITHOUT_FIELDS = """
    Cosine RectifiedLinear ExponentialLinearUnit Pass If SquareError SumElements SumColumnElements
    DiagTimes LookupTable KhatriRaoProduct CrossEntropy MatrixL1Reg MatrixL2Reg DynamicAxis
    PerDimMeanVarNormalization PerDimMeanVarDeNormalization
"""
LAYOUTS: dict[str, list[StoredField]] = {
    **{op: [] for op in PLAIN + _WITHOUT_FIELDS.split()},
    "InputValue": _INPUT,
    "SparseInputValue": _INPUT,
    "LearnableParameter": [_F("rate", "f"), _F("shape", "shape"), _F("value", "matrix")],
    "Mean": _STATISTIC,
    "InvStdDev": _STATISTIC,
    "Times": _PRODUCT,
    "TransposeTimes": _PRODUCT,
    "Convolution": [*_WINDOW, _F("is_2d", "?"), _F("dilation", "shape", 18, (1,))],
    "Pooling": _WINDOW,
    "MaxUnpooling": _WINDOW,
    "MaxPooling": _IMAGE_POOL,
    "AveragePooling": _IMAGE_POOL,
    "ROIPooling": [_F("shape", "shape"), _F("pooling", "i", 26, 1), _F("scale", "d", 26, None)],
    "BatchNormalization": [
        _F("spatial", "?"),
        _F("time_constant", "d"),
        _F("blend", "d"),
        _F("layout", "i", default=CHANNELS_FIRST),
        _F("count", "Q", until=18),
        _F("is_unused", "?", 19, False, until=19),
        _F("count", "Q", 20),
        _F("epsilon", "d"),
        _F("own_engine", "?", default=True),
    ],
    "Dropout": [_F("seed", "Q", 17), _F("drawn", "Q", 17)],
    "PastValue": _DELAY,
    "FutureValue": _DELAY,
    "OptimizedRNNStack": [
        *(_F(key, "Q") for key in ("bidirectional", "layers", "hidden_size")),
        _F("cell", "text"),
        _F("axis", "i", 14, -1),
    ],
    "Reshape": [_F("begin", "i"), _F("end", "i"), _F("shape", "shape")],
    "LegacyReshape": [_F("rows", "Q"), _F("shape", "shape_or_image")],
    "TransposeDimensions": [_F("axes", "swap_or_order", 3, {"swap": [1, 2]})],
    "Slice": [_F("cuts", "cuts")],
    "RowStack": [_F("axis", "i", 3, 1)],
    "RowRepeat": [_F("count", "Q")],
    "ReduceElements": [_F("axes", "axes"), _F("how", "text"), _F("keep", "?", 24, True)],
    "Where": [_F("axis", "text", 11, "WhereNodeAxis")],
    "UnpackSequence": [_F("fill", "element"), _F("lacks_mask", "?")],
    "ForwardBackward": [_F("delay", "i"), _F("blank", "Q")],
    "EditDistanceError": [
        *(_F(key, "f") for key in ("substitution", "deletion", "insertion")),
        _F("squash", "?"),
        _F("ignored", "sizes"),
    ],
}
RENAMED = {
    "ColumnElementTimes": "ElementTimes",
    "RowElementTimes": "ElementTimes",
    "Scale": "ElementTimes",
    "ErrorPrediction": "ClassificationError",
    "Delay": "PastValue",
    "PerDimMeanVarNormalizationNode": "PerDimMeanVarNormalization",
    "PerDimMeanVarDeNormalizationNode": "PerDimMeanVarDeNormalization",
    "ReconcileMBLayout": "ReconcileDynamicAxis",
    "RNN": "OptimizedRNNStack",
    "RowSlice": "Slice",
    "Transpose": "TransposeDimensions",
}


def read_fields(file: FieldReader, op: str) -> Fields:
    fields = {field.key: field.default for field in LAYOUTS[op]}
    versions, read_early = _EARLY_FORMS.get(op, (range(0), _nothing))
    if file.version in versions:
        return fields | read_early(file)
    for key, kind, since, _, until in LAYOUTS[op]:
        if since <= file.version <= until:
            fields[key] = file.number(kind) if len(kind) == 1 else getattr(file, kind)()
    return fields


def write_fields(file: FieldWriter, op: str, fields: Fields) -> None:
    for key, kind, _, default, until in LAYOUTS[op]:
        if until == NEWEST and len(kind) == 1:
            file.number(kind, fields.get(key, default))
        elif until == NEWEST:
            getattr(file, kind)(fields.get(key, default))


def _nothing(file: FieldReader) -> Fields:
    return {}


def _early_parameter(file: FieldReader) -> Fields:
    learns, rows, columns = map(file.number, "?QQ")
    shape = (columns, rows) if rows else (columns,) * (columns > 1) + file.shape_or_image()
    return {"rate": float(learns), "shape": shape, "value": file.matrix()}


def _early_convolution(file: FieldReader) -> Fields:
    width, height, across, down, maps, layout, is_padded, _ = map(file.number, "QQQQII?Q")
    return {
        "window": (1, height, width),
        "maps": (maps,),
        "strides": (1, down, across),
        "automatic": [is_padded],
        "lower": (0,),
        "upper": (0,),
        "layout": layout,
        "is_2d": True,
    }


def _early_batch_norm(file: FieldReader) -> Fields:
    """It has a version of its own. Before the fourth, a factor stands for the time constant."""
    version, _, _, spatial, time_constant = map(file.number, "ii??d")
    version &= 0xFFFF
    fields = {"spatial": spatial, "time_constant": time_constant * (version >= 4), "epsilon": 1e-5}
    if version >= 2:
        fields["layout"], fields["count"] = map(file.number, "iQ")
    if version >= 3:
        fields["epsilon"], _ = map(file.number, "d?")
    return fields


def _early_dropout(file: FieldReader) -> Fields:
    """The seed was a C long, which had 64 bits on Linux and 32 on Windows."""
    seed, _, _ = map(file.number, "III")
    if not file.at_a_node():
        file.number("I")
    return {"seed": seed}


_EARLY_FORMS: dict[str, tuple[range, Callable[[FieldReader], Fields]]] = {
    "LearnableParameter": (range(3), _early_parameter),
    "Convolution": (range(5), _early_convolution),
    "BatchNormalization": (range(6), _early_batch_norm),
    "Dropout": (range(16, 17), _early_dropout),
}
