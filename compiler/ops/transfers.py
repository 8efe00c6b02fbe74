"""Copies between a GPU's memory and the host's. Only a device that has both meets them."""

from dataclasses import dataclass

from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value, register_op
from gradloom.compiler.ops.effects import HostOp


@dataclass(frozen=True)
class Transfer(HostOp):
    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [grad]


@register_op("to_host")
class ToHost(Transfer):
    """The operand, in host memory."""


@register_op("to_device")
class ToDevice(Transfer):
    """The operand, in the GPU's memory."""
