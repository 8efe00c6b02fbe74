"""Which data reaches a graph as indices and values, and which results go back sparse."""

from gradloom.frontends.cntk._graph.nodes import FunctionNode, source
from gradloom.frontends.cntk.variables import Variable
from gradloom.runtime.data.sparse import Rows, dense

_WIDE = 256
"""From this width on, sparse data stays sparse even for an input that is not declared so."""
_KEEP_SPARSE = ("SequenceEnd", "GatherPacked", "NoOp")


def as_fed(variable: Variable, rows: Rows) -> Rows:
    shape = variable.shape
    can_stay = bool(shape) and min(shape) > 0 and not variable.needs_gradient
    return rows if can_stay and (variable.is_sparse or shape[-1] >= _WIDE) else dense(rows)


def selected_from(variable: Variable) -> Variable:
    """What it is a choice of samples from. CNTK gives such a result as sparse as that is."""
    while (node := (variable := source(variable))._node) and node.op in _KEEP_SPARSE:
        variable = node.inputs[0]
    return variable


def gives_sparse(node: FunctionNode) -> bool:
    """Whether CNTK makes a sparse result of its dense operands."""
    if node.op in ("OneHotOp", "EyeLikeOp"):
        return bool(node.attributes["sparse"])
    return node.op == "RandomSample"
