"""Copies between a GPU's memory and the host's. Only a device that has both meets them."""

from gradloom.compiler.ir import register_op
from gradloom.compiler.ops.effects import HostOp
from gradloom.compiler.ops.shape import Relocation


@register_op("to_host")
class ToHost(HostOp, Relocation):
    """The operand, in host memory."""


@register_op("to_device")
class ToDevice(HostOp, Relocation):
    """The operand, in the GPU's memory."""
