"""Finds the ops after a product that cuBLASLt can do as it stores: a bias and an addend.

It has a ReLU too, but does not promise that NaN passes through it.
"""

from dataclasses import dataclass, replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Value


@dataclass(frozen=True)
class Epilogue:
    value: Value
    """What it ends with."""
    bias: Value | None = None
    """It is smaller than the product."""
    addend: Value | None = None


def epilogue_of(body: Graph, product: Value, factors: DType) -> Epilogue | None:
    """One that makes all that the kernel stores, but for reductions. Else a pass is not spared."""
    users, found = body.users(), Epilogue(product)
    stored = [x for x in body.results if not isinstance(x.op, ops.Reduce)]
    while found.value not in body.results and len(users[found.value]) == 1:
        (node,) = users[found.value]
        longer = _extended(found, node, factors)
        if not longer or longer.value.shape != product.shape:
            return None
        found = longer
    if found.addend and len(users[found.addend]) > 1:
        return None  # The result may take its buffer.
    return found if stored == [found.value] and found.value is not product else None


def _extended(found: Epilogue, node: Node, factors: DType) -> Epilogue | None:
    others = [x for x in node.inputs if x is not found.value]
    if isinstance(node.op, ops.Cast):
        is_storage = factors.is_narrow_float and node.op.to in (factors, DType.F32)
        return replace(found, value=node.output) if is_storage else None
    if not isinstance(node.op, ops.Add) or len(others) != 1:
        return None
    (other,) = others
    if other.shape == found.value.shape:
        return None if found.addend else replace(found, value=node.output, addend=other)
    return None if found.bias else replace(found, value=node.output, bias=other)
