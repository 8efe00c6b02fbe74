"""What passes may know about the device that a graph is compiled for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TargetInfo:
    generates_kernels: bool = True
    has_own_memory: bool = False
    """Whether operands must be copied between it and the host."""
    fuses_into_products: bool = True
    """Whether a product's kernel computes its operands as it reads them. Else they are stored."""
    pairs_gradients: bool = True
    """Whether one kernel can make both gradients of a convolution in one pass over memory."""
    multiplies_halves: bool = False
    """Whether products take and give 16-bit floats as they are, and keep their sums in float32."""
    fuses_attention: bool = False
    """Whether it has a fast kernel for the `attention` op in 16 bits."""
    bound_by_memory: bool = False
    """Whether a kernel's time is its bytes, so that any saved are worth some arithmetic."""
    launch_bytes: int = 0
    """What it could move in the time that a launch takes."""


CPU = TargetInfo()
CUDA = TargetInfo(
    has_own_memory=True,
    fuses_into_products=False,
    pairs_gradients=False,
    multiplies_halves=True,
    fuses_attention=True,
    bound_by_memory=True,
    launch_bytes=8 << 20,
)
REFERENCE = TargetInfo(generates_kernels=False)
