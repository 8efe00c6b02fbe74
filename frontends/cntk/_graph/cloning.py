"""Copies of a graph."""

from collections.abc import Sequence

from gradloom.frontends.cntk._graph.loops import NodeGroup, groups
from gradloom.frontends.cntk._graph.node_streams import RANDOM_OPS, seed_of
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode
from gradloom.frontends.cntk._graph.shape_inference import infer_group, make_node
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable, _Stored


class Cloner:
    """`method` is "share", "clone" or "freeze". Replacements are used as they are."""

    def __init__(
        self, method: str, mapping: dict[Variable, Variable], *, only_changed: bool = False
    ) -> None:
        self._method, self._only_changed = method, only_changed
        self.mapping = mapping
        self._keeps_seeds = not only_changed
        """A clone draws the same random numbers, but each use of a layer has its own."""

    def variables(self, start: Sequence[Variable]) -> list[Variable]:
        for group in groups(start, self.mapping.__contains__):
            read = [x for node in group.nodes for x in node.inputs]
            outer = [x for x in read if x in self.mapping or x._node not in group.nodes]
            if self._only_changed and list(map(self.variable, outer)) == outer:
                for output in (x for node in group.nodes for x in node.outputs):
                    self.mapping.setdefault(output, output)
            else:
                self._group(group)
        return [self.variable(x) for x in start]

    def _group(self, group: NodeGroup) -> None:
        """A loop is made open, and closed once all its nodes exist."""
        copies = []
        for node in group.nodes:
            inputs = [
                Variable(kind="Placeholder") if self._is_still_to_come(x) else self.variable(x)
                for x in node.inputs
            ]
            copies.append(self.node(node, inputs))
            for old, new in zip(node.outputs, copies[-1].outputs, strict=True):
                self.mapping.setdefault(old, new)
        if group.is_loop:
            for node, copy in zip(group.nodes, copies, strict=True):
                copy.inputs = list(map(self.variable, node.inputs))
            infer_group(NodeGroup(copies, is_loop=True))

    def _is_still_to_come(self, old: Variable) -> bool:
        return old.is_output and old not in self.mapping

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
            inner._keeps_seeds = self._keeps_seeds
            holes = [inner.variable(x) for x in old.body.placeholders]
            body = Body(old.body.op_name, inner.variables(old.body.outputs), holes)
        attributes = dict(old.attributes)
        if ranges := attributes.get("ranges"):
            attributes["ranges"] = {name: list(map(self.variable, x)) for name, x in ranges.items()}
        node = make_node(old.op, inputs, attributes, old.name, body)
        node.location, node.notes = node.location or old.location, dict(old.notes)
        if self._keeps_seeds and old.op in RANDOM_OPS:
            node.chosen_seed = seed_of(old)
        return node
