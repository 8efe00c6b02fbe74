"""The rewrite driver: applies local rules until none matches.

A rule looks at one node and returns values to stand for its results, a `Declined` that says why a
promising match was left alone, or None. It emits new nodes simply by applying ops. The driver
redirects uses, keeps names and locations, offers the new nodes to the rules and drops dead ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gradloom.compiler.ir import Builder, Graph, Node, Op, Value
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import remove_dead_nodes

_DEEPEST_REWRITE = 1000
"""How many times the offspring of one node may be rewritten before the rules are taken to cycle."""


@dataclass(frozen=True)
class Declined:
    reason: str


Outcome = Value | Sequence[Value] | Declined | None
Rule = Callable[[Any, Node], Outcome]
_Rule = TypeVar("_Rule", bound=Rule)


class RuleSet:
    """Rules, tried in the order they were added. A rule set is itself a pass."""

    def __init__(self, *included: "RuleSet", name: str = "rules") -> None:
        self.__name__ = name
        """What dumps and messages call it, if the pipeline has no name for it."""
        self._rules: list[tuple[tuple[type[Op], ...], Rule]] = [
            entry for rules in included for entry in rules._rules
        ]
        self._by_op: dict[type[Op], list[Rule]] = {}

    def on(self, *roots: type[Op]) -> Callable[[_Rule], _Rule]:
        """Add a rule, called with (op, node) for nodes whose op is an instance of a root."""

        def add(rule: _Rule) -> _Rule:
            self._rules.append((roots, rule))
            self._by_op.clear()
            return rule

        return add

    def __call__(self, graph: Graph, context: PassContext) -> None:
        pending = [(node, 0) for node in reversed(graph.nodes)]
        replacements = _Replacements()
        graph.nodes = []
        while pending:
            node, depth = pending.pop()
            node.inputs = [replacements[value] for value in node.inputs]
            for region in node.regions:
                self(region, context)
            rewritten = self._rewrite(node, context)
            if rewritten is None:
                graph.nodes.append(node)
                continue
            if depth >= _DEEPEST_REWRITE:
                raise RuntimeError(f"the rewrite rules do not settle on {node}")
            values, emitted = rewritten
            replacements.add(node, values)
            pending += [(new, depth + 1) for new in reversed(emitted)]
        graph.redirect_exits({value: replacements[value] for value in graph.exits})
        remove_dead_nodes(graph)

    def _rewrite(
        self, node: Node, context: PassContext
    ) -> tuple[Sequence[Value], list[Node]] | None:
        for rule in self._rules_for(type(node.op)):
            with Builder(Graph()).like(node) as builder:
                outcome = rule(node.op, node)
            if isinstance(outcome, Declined):
                context.remark(node, outcome.reason)
            elif outcome is not None:
                return [outcome] if isinstance(outcome, Value) else outcome, builder.graph.nodes
        return None

    def _rules_for(self, op: type[Op]) -> list[Rule]:
        if op not in self._by_op:
            self._by_op[op] = [rule for roots, rule in self._rules if issubclass(op, roots)]
        return self._by_op[op]


class _Replacements(dict[Value, Value]):
    def __getitem__(self, value: Value) -> Value:
        while (replacement := self.get(value)) is not None:
            value = replacement
        return value

    def add(self, node: Node, values: Sequence[Value]) -> None:
        for old, new in zip(node.outputs, values, strict=True):
            if old.type != new.type:
                raise RuntimeError(f"a rule replaced {old} of {node} with {new}")
            if new.node and not new.name:
                new.name = old.name
            self[old] = new
