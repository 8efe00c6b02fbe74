"""The driver that local rewrites share."""

import pytest

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Location, verify
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Declined, RuleSet


def rewritten(rules_by_root):
    graph = parse_graph("""graph @main(%x: f32[2], state %w: f32[2]) {
      %y = sub(%x, %w) : f32[2] loc("net.py":3)
      return %y, %y -> %w
    }""")
    rules, context = RuleSet(), PassContext()
    for root, rule in rules_by_root.items():
        rules.on(root)(rule)
    rules(graph, context)
    verify(graph)
    return graph, context.remarks


def test_new_nodes_are_rewritten_too_and_keep_the_name_and_location():
    graph, _ = rewritten(
        {
            ops.Sub: lambda op, node: node.inputs[0] + -node.inputs[1],
            ops.Neg: lambda op, node: node.inputs[0] * -1,
        }
    )
    assert [node.op.name for node in graph.nodes] == ["constant", "mul", "add"]
    assert {node.location for node in graph.nodes} == {Location("net.py", 3)}
    assert [value.name for value in graph.exits] == ["y", "y"]


def test_a_rule_that_declines_leaves_only_its_reason():
    def hesitate(op, node):
        ops.exp(node.inputs[0])
        return Declined("not today")

    graph, remarks = rewritten({ops.Sub: hesitate})
    assert [node.op.name for node in graph.nodes] == ["sub"]
    assert remarks == ["net.py:3: %y = sub(f32[2], f32[2]): not today"]


def test_rules_that_cycle_are_stopped():
    with pytest.raises(RuntimeError, match="do not settle"):
        rewritten({ops.Sub: lambda op, node: op(*node.inputs)})


def test_a_rule_cannot_change_a_type():
    with pytest.raises(RuntimeError, match="a rule replaced %y"):
        rewritten({ops.Sub: lambda op, node: ops.cast(node.inputs[0], DType.I32)})
