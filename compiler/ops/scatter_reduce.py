"""Products and extremes of the slices that share an index."""

from gradloom.compiler.ir import Array, DType, Gradients, Node, TensorType, Value, register_op
from gradloom.compiler.ops.elementwise import cast, equal, select
from gradloom.compiler.ops.gather_scatter import Gather, Scatter, ScatterAdd
from gradloom.compiler.ops.reduction import Reduce, ReduceMax, ReduceMin, ReduceProd, ReduceSum
from gradloom.compiler.ops.type_rules import require, require_real

_REDUCTIONS = {"prod": ReduceProd(()), "max": ReduceMax(()), "min": ReduceMin(())}


@register_op("scatter_reduce")
class ScatterReduce(Scatter):
    """As `scatter_add`, for another reduction. A place without slices has its identity."""

    reduction: str = "max"

    def infer(self, slices: TensorType, indices: TensorType) -> TensorType:
        require(self.reduction in _REDUCTIONS, "the reduction must be prod, max or min")
        if self.reduction != "prod":
            require_real(slices)
        return super().infer(slices, indices)

    def reference(self, slices: Array, indices: Array) -> Array:
        reduce = reduction_of(self)
        identity = reduce.identity(DType.of(slices.dtype))
        return self.combined(reduce.function, identity, slices, indices)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        """Equal extremes share it."""
        (slices, indices), dtype = node.inputs, node.output.dtype

        def spread(x: Value) -> Value:
            return Gather(self.axis)(x, indices)

        def count(flags: Value) -> Value:
            return spread(ScatterAdd(self.length, self.axis)(cast(flags, dtype), indices))

        if self.reduction != "prod":
            wins = equal(slices, spread(node.output))
            sharers = count(wins)
            return select(wins, spread(grad) / select(sharers > 1, sharers, 1), 0), None
        is_zero = equal(slices, 0)
        safe = select(is_zero, 1, slices)
        others = spread(self(safe, indices)) / safe
        return select(count(is_zero) > cast(is_zero, dtype), 0, spread(grad) * others), None


def reduction_of(op: Scatter) -> Reduce:
    """The op that has its combiner and its identity."""
    return _REDUCTIONS[op.reduction] if isinstance(op, ScatterReduce) else ReduceSum(())
