"""A node's attributes under CNTK's names, which are those of its model files."""

from typing import Any

from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._modelfile.primitives import WRITERS
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import UNKNOWN
from gradloom.frontends.common.script.location import bad_usage, bad_value

_STORED_BACKWARDS = ("autoPadding", "sharing")
_NEED_NO_SHAPES = ("Dropout", "Times", "BatchNormalization")


def shown(node: FunctionNode) -> dict[str, Any]:
    if node.body:
        return {}
    is_open = any(x.shape == UNKNOWN for x in (*node.inputs, *node.outputs))
    if node.op not in WRITERS or (is_open and node.op not in _NEED_NO_SHAPES):
        return dict(node.attributes)
    stored = WRITERS[node.op](node, **node.attributes)
    if node.op == "Slice" and len(stored["axisVec"]) == 1:
        stored = {key.removesuffix("Vec"): only for key, (only,) in stored.items()}
    return {
        key: _plain(value[::-1] if key in _STORED_BACKWARDS else value)
        for key, value in stored.items()
    }


def _plain(value: Any) -> Any:
    """CNTK shows a static axis as a tuple, counted from the last one."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, Axis) and isinstance(value.key, int):
        return "ordered", "static", -1 - value.key
    return value


def assign(node: FunctionNode, name: str, value: Any) -> None:
    if name == "dropoutRate" and node.op == "Dropout":
        if not 0 <= value < 1:
            raise bad_value(f"the dropout rate must be at least 0 and below 1, not {value}")
        node.attributes["rate"] = float(value)
    elif name == "rngSeed" and "seed" in node.attributes:
        node.attributes["seed"], node.random = int(value), None
        node.attributes.pop("drawn", None)
    else:
        raise bad_usage(f"the attribute '{name}' of {node.op_name} cannot be set")
