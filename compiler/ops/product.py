"""What convolutions and matrix products have in common."""

from dataclasses import dataclass, field

from gradloom.compiler.ir import DType, Kind, Op
from gradloom.compiler.ops.type_rules import require


@dataclass(frozen=True)
class Product(Op):
    precision: DType | None = field(default=None, kw_only=True)
    """A 16-bit type, to which `mixed-precision` may round float32 operands and results."""
    op_kind = Kind.PRODUCT
    accumulates = True

    def _check_precision(self) -> None:
        allowed = self.precision is None or self.precision.is_narrow_float
        require(allowed, "the precision must be f16 or bf16")
