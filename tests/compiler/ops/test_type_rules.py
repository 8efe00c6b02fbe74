"""Each op refuses what it cannot mean, and says where and with which types."""

import re

import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError, OpTypeError
from gradloom.compiler.ir import Builder, DType, Graph, Location, TensorType, build_region


def f32(*shape):
    return TensorType(DType.F32, shape)


def i32(*shape):
    return TensorType(DType.I32, shape)


def with_regions(op, *bodies, skip=0):
    def emit(*operands):
        regions = [build_region("r", operands[skip:], body) for body in bodies]
        return op.emit(*operands, regions=regions)

    return emit


def same(params):
    return params


IMAGE = f32(1, 4, 5, 5)
FAULTS = [
    (ops.Add(), [f32(2, 3), f32(2)], "do not broadcast"),
    (ops.Add(), [f32(2)], "takes 2 operands, not 1"),
    (ops.Relu(-1.0), [f32()], "must be zero or more"),
    (ops.Matmul(), [f32(2, 3)], "takes 2 operands, not 1"),
    (ops.Matmul(), [f32(2, 3), f32(2, 3)], "inner extents 3 and 2"),
    (ops.Matmul(), [f32(3), f32(3, 2)], "rank 2 or more"),
    (ops.Matmul(), [f32(2, 1, 1), f32(3, 1, 1)], "batch axes differ"),
    (ops.Conv(), [IMAGE, f32(2, 3, 1, 1)], "has 4 channels; the filter takes 3"),
    (ops.Conv(), [IMAGE, f32(2, 4, 1)], "rank 4"),
    (ops.Conv(groups=2), [IMAGE, f32(3, 2, 1, 1)], "2 groups do not divide"),
    (ops.Conv(groups=0), [IMAGE, f32(3, 2, 1, 1)], "groups must be positive"),
    (ops.Conv(dilation=(3, 1)), [IMAGE, f32(2, 4, 3, 3)], "7x3 window does not fit a 5x5"),
    (ops.Conv(stride=(0, 1)), [IMAGE, f32(2, 4, 1, 1)], "must be positive"),
    (ops.Conv(padding=((-1, 0), (0, 0))), [IMAGE, f32(2, 4, 1, 1)], "padding is negative"),
    (ops.ConvGradInput(size=(6, 6)), [IMAGE, f32(4, 2, 1, 1)], "has shape [1, 4, 6, 6]"),
    (ops.ConvGradFilter(kernel=(2, 2)), [IMAGE, IMAGE], "has shape [1, 4, 4, 4]"),
    (ops.SumPool((2, 2), padding=((2, 0), (0, 0))), [IMAGE], "smaller than the kernel"),
    (ops.SumPool((2, 2), padding=((1, 1), (1, 1))), [f32(1, 1, 0, 0)], "no pixels"),
    (ops.SumUnpool((2, 2), size=(5, 5)), [IMAGE], "gives f32[1,4,4,4]"),
    (ops.PickPool((2, 2)), [IMAGE, i32(1, 4, 5, 5)], "taps must be i32[1,4,4,4]"),
    (ops.BatchNorm().emit, [IMAGE, f32(4), f32(5)], "has 4 channels"),
    (ops.LogSoftmax(-1), [f32(3)], "axis -1 is out of range"),
    (ops.SoftmaxCrossEntropy(1), [f32(2, 3), f32(2)], "differ in shape"),
    (ops.ReduceSum((0, 0)), [f32(3)], "repeat"),
    (ops.Reshape((4,)), [f32(2, 3)], "cannot be reshaped to [4]"),
    (ops.Reshape((-2, -3)), [f32(2, 3)], "negative extent"),
    (ops.Transpose((0, 0)), [f32(2, 3)], "not an order"),
    (ops.Broadcast((3,)), [f32(2, 3)], "cannot be broadcast"),
    (ops.Slice((1,), (2,), (2,)), [f32(3)], "positions 1 to 3 are outside"),
    (ops.Slice((1,), (0,), (2,)), [f32(3)], "step is zero"),
    (ops.Pad((0, 0), (1,), (4,)), [f32(3)], "one entry per axis"),
    (ops.Concat(0), [f32(2, 3), f32(2, 4)], "differ outside axis 0"),
    (ops.Concat(0), [], "needs an operand"),
    (ops.ScatterReduce(3, 0, "mean"), [f32(2), i32(2)], "prod, max or min"),
    (ops.ScatterAdd(3), [f32(2), i32(3)], "one slice per index"),
    (ops.Iota(3, DType.F32), [], "counts in integers"),
    (ops.RandomUniform((2,)), [i32(), i32()], "must be u32[]"),
    (ops.Check("m").emit, [f32()], "must be bool[]"),
    (with_regions(ops.Neg(), same), [f32()], "takes no region"),
    (with_regions(ops.If(), same), [ops.FLAG], "takes 2 regions"),
    (with_regions(ops.If(), same, same, skip=1), [f32()], "condition must be bool[]"),
    (with_regions(ops.If(), same, lambda p: [], skip=1), [ops.FLAG, f32()], "second branch"),
    (with_regions(ops.While(1), same, same), [f32()], "test gives (f32[]), not (bool[])"),
    (with_regions(ops.While(2), same, same), [ops.FLAG], "carries more"),
    (with_regions(ops.Grad((1,)), same), [f32()], "wrt names no parameter"),
    (with_regions(ops.CustomGradient(), same, same), [f32()], "backward region takes"),
]

WRONG_ELEMENTS = [
    (ops.Add(), [f32(), i32()]),
    (ops.Add(), [ops.FLAG, ops.FLAG]),
    (ops.Div(), [i32(), i32()]),
    (ops.And(), [f32(), f32()]),
    (ops.Select(), [f32(), f32(), f32()]),
    (ops.Gather(), [f32(3), f32(1)]),
    (ops.Matmul(), [i32(1, 1), i32(1, 1)]),
    (ops.ReduceSum(()), [ops.FLAG]),
]


@pytest.mark.parametrize(("op", "types", "message"), FAULTS)
def test_bad_operands_or_attributes(op, types, message):
    with pytest.raises(OpError, match=re.escape(message)):
        trace(op, *types)


@pytest.mark.parametrize(("op", "types"), WRONG_ELEMENTS)
def test_wrong_element_types(op, types):
    with pytest.raises(OpTypeError, match=rf"^{op.name}\("):
        trace(op, *types)


def test_an_error_gives_the_script_line_and_the_shapes_and_adds_no_node():
    graph = Graph()
    a, b = graph.add_param(f32(2, 3)), graph.add_param(f32(4, 5))
    with Builder(graph, Location("train.py", 12, "net.fc")), pytest.raises(OpError) as caught:
        ops.Matmul()(a, b)
    assert str(caught.value) == (
        "train.py:12 (in net.fc): matmul(f32[2,3], f32[4,5]): the inner extents 3 and 4 differ"
    )
    assert graph.nodes == []
