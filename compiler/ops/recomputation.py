"""Trading arithmetic for memory in the backward pass."""

from collections.abc import Sequence

from gradloom.compiler.ir import Graph, Kind, TensorType, register_op
from gradloom.compiler.ops.regions import RegionOp, require_types, types_of
from gradloom.compiler.ops.shape import Relocation


@register_op("recompute")
class Recompute(RegionOp):
    """Runs its region. The backward pass runs it again, and so keeps only its operands.

    The autodiff pass makes its gradient, and then removes it.
    """

    results: bool = False
    """Whether the gradients of later ops do without its results too."""
    op_kind = Kind.MARK

    def infer(self, inputs: Sequence[TensorType], body: Graph) -> list[TensorType]:
        require_types(body.params, inputs, "the region takes")
        return types_of(body.results)


@register_op("barrier")
class Barrier(Relocation):
    """Its operand, as a value that no pass takes for the same.

    What is computed from it is neither merged nor fused with what is computed from the operand.
    The schedule removes it, unless it must be a copy.
    """

    op_kind = Kind.RUNTIME
