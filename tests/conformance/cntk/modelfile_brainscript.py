"""Files in each generation of CNTK 1's binary format, written here field by field."""

# reference: cntk-2.7
import struct

import cntk as C
import numpy as np

from probe import data, record


def text(*texts):
    return b"".join((x + "\0").encode("utf-16-le") for x in texts)


def pack(codes, *values):
    return struct.pack("<" + codes, *values)


def shape(*extents):
    return pack("%dI" % (len(extents) + 1), len(extents), *extents)


def flags(*values):
    return pack("Q%d?" % len(values), len(values), *values)


class Network:
    """Shapes are in the file's order."""

    def __init__(self, version, dtype="f4"):
        self.version, self.dtype, self.nodes = version, np.dtype(dtype), []

    def since(self, version, fields):
        return fields if self.version >= version else b""

    def add(self, op, name, operands="", fields=b""):
        self.nodes.append((op, name, operands.split(), fields))

    def matrix(self, values, rows):
        head = text("BMAT") + pack("Q", self.dtype.itemsize) + text("unnamed")
        sizes = pack("iQQ", 0, rows, values.size // rows)
        return b"d" + head + sizes + values.astype(self.dtype).tobytes() + text("EMAT")

    def input(self, name, *extents):
        fields = pack("QQ", 0, 0) + shape(*extents) + self.since(8, pack("I", 1) + text(""))
        self.add("InputValue", name, "", fields + self.since(10, pack("f", 0)))

    def parameter(self, name, *extents, rate=1, positive=False):
        values = data(len(self.nodes), *extents, scale=0.4)
        head = (
            pack("f", rate) + shape(*extents) if self.version > 2 else pack("?QQ", rate, *extents)
        )
        values = abs(values) + 0.5 if positive else values
        self.add("LearnableParameter", name, "", head + self.matrix(values, extents[0]))

    def times(self, name, operands):
        self.add(
            "Times", name, operands, self.since(3, pack("Q", 1)) + self.since(12, pack("i", -1))
        )

    def window(self, kernel, maps, strides, automatic, lower=(0,), upper=(0,), pool=0):
        fields = shape(*kernel) + shape(maps) + shape(*strides) + flags(True) + flags(*automatic)
        fields += shape(*lower) + shape(*upper) + pack("iiQ", pool, 1, 0) + self.since(9, b"\0")
        return fields + self.since(20, shape(0)) + self.since(21, b"\0") + self.since(23, b"\0")

    def batch_norm(self, name, operand, channels):
        for part in "sbmv":
            self.parameter(name + part, channels, 1, rate=part in "sb", positive=part == "v")
        fields = pack("?ddi", True, 5000, 0, 1) + pack("?" if self.version == 19 else "Q", 0)
        if self.version < 6:
            fields = pack("ii??diQ", 0x10004, 0x10004, True, True, 5000, 1, 0)
        operands = " ".join([operand] + [name + part for part in "sbmv"])
        if self.version >= 19:
            self.parameter(name + "count", 1, rate=0, positive=True)
            operands += " %scount" % name
        self.add("BatchNormalization", name, operands, fields + pack("d?", 1e-3, True))

    def report(self, title, outputs):
        precision = self.since(7, text("float" if self.dtype.itemsize == 4 else "double"))
        parts = [text("BCN"), self.since(2, text("BVersion") + pack("Q", self.version))]
        parts += [self.since(2, text("EVersion")), pack("Q", len(self.nodes)), text("BNodeList")]
        parts += [precision + text(op, name) + fields for op, name, _, fields in self.nodes]
        parts += [text("ENodeList", "BRelation")]
        parts += [text(name) + pack("Q", len(xs)) + text(*xs) for _, name, xs, _ in self.nodes]
        parts += [text("ERelation", "BRootNodes", "BLabelNodes"), pack("Q", 0), text("ELabelNodes")]
        parts += [text("BOutputNodes"), pack("Q", len(outputs)), text(*outputs)]
        with open("network.dnn", "wb") as file:
            file.write(b"".join(parts) + text("EOutputNodes", "ERootNodes", "ECN"))
        model, title = C.load_model("network.dnn"), "%s %d/" % (title, self.version)
        for kind in ("arguments", "outputs", "parameters"):
            record(title + kind, ["%s %s" % (x.name, x.shape) for x in getattr(model, kind)])
        values = model.eval({x: self.sequences(x) for x in model.arguments})
        for output in model.outputs:
            value = values[output]
            record(title + output.name, np.concatenate(value) if output.dynamic_axes else value)

    def sequences(self, x):
        if x.name == "labels":
            return [np.eye(3, dtype=self.dtype)[rows] for rows in ([0, 2, 1], [1, 1])]
        return [data(n, n, *x.shape).astype(self.dtype) for n in (3, 2)]


def convolutional(version):
    net = Network(version)
    net.input("image", 7, 6, 2)
    net.input("labels", 3)
    net.parameter("filters", 4, 18)
    if version < 5:
        fields = pack("QQQQII?Q", 3, 3, 1, 1, 4, 1, True, 0)
    else:
        fields = net.window((3, 3, 2), 4, (1, 1, 2), (True, True, False))
        fields += pack("?", version < 9) + net.since(18, shape(1))
    net.add("Convolution", "conv", "filters image", fields)
    net.batch_norm("norm", "conv", 4)
    net.add("RectifiedLinear", "relu", "norm")
    net.add("Dropout", "drop", "relu", net.since(16, pack("QQ", 5, 0)))
    if version < 9:
        net.add("MaxPooling", "pool", "drop", pack("IIQQQ", 3, 1, 2, 2, 2))
    else:
        fields = net.window((3, 3), 1, (2,), (False,), (0, 1, 0), (0, 1, 0), pool=2)
        net.add("Pooling", "pool", "drop", fields)
    net.parameter("weights", 3, 36)
    net.parameter("bias", 3, 1)
    net.times("product", "weights pool")
    net.add("Plus", "z", "product bias")
    net.add("CrossEntropyWithSoftmax", "ce", "labels z")
    net.add("ErrorPrediction", "errs", "labels z")
    net.report("convolutional", ["z", "pool"])


def recurrent(version, dtype="f4"):
    net = Network(version, dtype)
    net.input("x", 5)
    net.add("Mean", "mean", "x", b"\1" + net.matrix(data(1, 5), 5))
    net.add("InvStdDev", "scale", "x", b"\1" + net.matrix(abs(data(2, 5)), 5))
    net.add("PerDimMeanVarNormalization", "normal", "x mean scale")
    net.parameter("W", 4, 9)
    start = net.since(2, np.array(0.3, dtype).tobytes())
    for op, name, offset in (("PastValue", "before", 1), ("FutureValue", "after", 2)):
        size = shape(4) if version > 3 else pack("QQ", 4, 0)
        net.add(op, name, "h", pack("i", offset) + size + start)
    net.add("RowStack", "both", "normal before", net.since(3, pack("i", 1)))
    net.times("sum", "W both")
    net.add("Tanh", "h", "sum")
    cut = net.since(22, pack("i", 1)) + pack("qq", 1, 2) + net.since(3, pack("i", 1))
    net.add("RowSlice", "part", "after", cut + net.since(27, pack("i", 1)))
    net.add("Reshape", "square", "h", pack("ii", 1, 2) + shape(0, 2))
    net.add("Transpose", "turned", "square", net.since(3, pack("ii", 1, 2)))
    axes = net.since(27, pack("i", 1)) + pack("i", 2)
    net.add("ReduceElements", "most", "turned", axes + text("Max") + net.since(24, b"\1"))
    net.add("SumElements", "total", "part")
    net.report("recurrent", ["part"])


for version in (1, 4, 8, 12, 16, 19, 23):
    convolutional(version)
for version in (1, 3, 14, 30):
    recurrent(version)
recurrent(6, "f8")
