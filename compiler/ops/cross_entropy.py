"""Softmax and cross entropy."""

import numpy as np

from gradloom.compiler.ir import Array, CompositeOp, Gradients, Node, TensorType, Value, register_op
from gradloom.compiler.ops.elementwise import exp, log
from gradloom.compiler.ops.reduction import ReduceMax, ReduceSum
from gradloom.compiler.ops.type_rules import float_dtype, require, require_axes, widened


@register_op("log_softmax")
class LogSoftmax(CompositeOp):
    axis: int

    def infer(self, x: TensorType) -> TensorType:
        require_axes(x, [self.axis])
        float_dtype(x)
        return x

    def reference(self, x: Array) -> Array:
        shifted = widened(x) - x.max(self.axis, keepdims=True, initial=-np.inf)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True)), x.dtype)

    def decompose(self, x: Value) -> Value:
        shifted = x - ReduceMax((self.axis,)).keeping_axes(x)
        return shifted - log(ReduceSum((self.axis,)).keeping_axes(exp(shifted)))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [grad - exp(node.output) * ReduceSum((self.axis,)).keeping_axes(grad)]


@register_op("softmax_cross_entropy")
class SoftmaxCrossEntropy(CompositeOp):
    """-sum(targets * log_softmax(logits)) along an axis.

    As in MindSpore and CNTK, the logits' gradient is softmax - targets, which takes it for granted
    that the targets sum to one.
    """

    axis: int

    def infer(self, logits: TensorType, targets: TensorType) -> TensorType:
        float_dtype(logits, targets)
        require(logits.shape == targets.shape, "the logits and the targets differ in shape")
        return ReduceSum((self.axis,)).infer(logits)

    def reference(self, logits: Array, targets: Array) -> Array:
        logarithms = LogSoftmax(self.axis).reference(widened(logits))
        return np.asarray(-(targets * logarithms).sum(self.axis), logits.dtype)

    def decompose(self, logits: Value, targets: Value) -> Value:
        return -ReduceSum((self.axis,))(targets * LogSoftmax(self.axis)(logits))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        logits, targets = node.inputs
        logarithms = LogSoftmax(self.axis)(logits)
        weight = ReduceSum((self.axis,)).restore(grad, logits.shape)
        return (exp(logarithms) - targets) * weight, -(logarithms * weight)


def softmax(x: Value, axis: int) -> Value:
    return exp(LogSoftmax(axis)(x))
