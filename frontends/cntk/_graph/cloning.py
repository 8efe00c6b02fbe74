"""Copies of a graph."""

from collections.abc import Sequence

from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, in_order
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable, _Stored


class Cloner:
    """`method` is "share", "clone" or "freeze". Replacements are used as they are."""

    def __init__(
        self, method: str, mapping: dict[Variable, Variable], *, only_changed: bool = False
    ) -> None:
        self._method, self._only_changed = method, only_changed
        self.mapping = mapping

    def variables(self, start: Sequence[Variable]) -> list[Variable]:
        for node in in_order(start, self.mapping.__contains__):
            inputs = [self.variable(x) for x in node.inputs]
            unchanged = self._only_changed and inputs == node.inputs
            outputs = node.outputs if unchanged else self.node(node, inputs).outputs
            for old, new in zip(node.outputs, outputs, strict=True):
                self.mapping.setdefault(old, new)
        return [self.variable(x) for x in start]

    def variable(self, old: Variable) -> Variable:
        if old not in self.mapping:
            if not isinstance(old, _Stored):
                self.mapping[old] = old if self._only_changed else old._twin()
            elif self._method == "share":
                self.mapping[old] = old
            else:
                trains = old.is_parameter and self._method == "clone"
                self.mapping[old] = old._copy(Parameter if trains else Constant)
        return self.mapping[old]

    def node(self, old: FunctionNode, inputs: list[Variable]) -> FunctionNode:
        if old.user:
            copy: FunctionNode = old.user.clone(inputs)._node
            return copy
        body = None
        if old.body:
            inner = Cloner(self._method, self.mapping)
            holes = [inner.variable(x) for x in old.body.placeholders]
            body = Body(old.body.op_name, inner.variables(old.body.outputs), holes)
        attributes = dict(old.attributes)
        if ranges := attributes.get("ranges"):
            attributes["ranges"] = {name: list(map(self.variable, x)) for name, x in ranges.items()}
        node = make_node(old.op, inputs, attributes, old.name, body)
        node.location = node.location or old.location
        return node
