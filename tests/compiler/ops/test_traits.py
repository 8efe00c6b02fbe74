"""Every op says what it is, and every pass's table says what to do with it."""

import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.checking.rounding import may_round
from gradloom.compiler.codegen.regions.arithmetic import elementwise_rules
from gradloom.compiler.codegen.regions.elements import element_rules, view_rules
from gradloom.compiler.export.translator import RULES
from gradloom.compiler.ir import CompositeOp, DType, Kind, Op, OpTable, TensorType, register_op
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.traits import entry_merges, exit_merges
from gradloom.compiler.ops.cost import flop_rules
from gradloom.compiler.passes.lowering.assign_layout import layout_rules
from gradloom.compiler.passes.sharding.signatures import signature
from gradloom.compiler.pipeline import LOWERING, run_passes

OURS = {name: cls for name, cls in OPS.items() if cls.__module__.startswith("gradloom.")}
TABLES = {
    "layout": layout_rules,
    "sharding": signature,
    "elements": element_rules,
    "views": view_rules,
    "arithmetic": elementwise_rules,
    "flops": flop_rules,
    "rounding": may_round,
}
NOT_IN_ONNX = {
    *("batch_norm", "conv_grad_filter", "max_unpool", "pick_pool", "sum_unpool", "random_uniform"),
    *("softmax_cross_entropy", "quantizer", "batch_norm_folding", "conv_integer", "matmul_integer"),
    *("constant", "copy", "first_positions", "put_rows", "attention", "attention_grad"),
}
"""Those that only training or lowering makes, or that export removes first."""


def test_every_op_declares_its_kind():
    def declares(cls):
        return any("op_kind" in vars(base) for base in cls.__mro__ if base is not Op)

    assert [name for name, cls in OURS.items() if not declares(cls)] == []


@pytest.mark.parametrize("name", OURS)
def test_traits_agree_with_each_other(name):
    cls = OURS[name]
    if cls.effectful or cls.needs_runtime or issubclass(cls, ops.RegionOp):
        assert not cls.op_kind.runs_in_a_kernel
    assert (cls.op_kind is Kind.REDUCTION) == issubclass(cls, ops.Reduce)
    assert (cls.op_kind is Kind.COMPOSITE) == issubclass(cls, CompositeOp)
    assert cls.overwrites is None or cls.op_kind is Kind.OPAQUE


@pytest.mark.parametrize("table", TABLES)
def test_every_op_has_a_rule_or_is_exempt(table):
    assert [name for name, cls in OURS.items() if not TABLES[table].covers(cls)] == []


def test_every_op_is_exported_or_is_exempt():
    computing = {x for x, cls in OURS.items() if cls.op_kind.runs_in_a_kernel or cls in RULES}
    assert {name for name in computing if OURS[name] not in RULES} == NOT_IN_ONNX


def test_a_table_prefers_the_class_to_its_base_and_that_to_the_kind():
    table = OpTable(lambda op: "default")
    assert (table(ops.Less()), table.covers(ops.Less)) == ("default", False)
    for key in (Kind.ELEMENTWISE, ops.Comparison, ops.Less):
        table.on(key)(lambda op, key=key: key)
        assert table(ops.Less()) is key
    assert (table(ops.Add()), table(ops.Equal())) == (Kind.ELEMENTWISE, ops.Comparison)


def test_an_op_may_have_an_attribute_named_kind(monkeypatch):
    monkeypatch.setattr("gradloom.compiler.ir.op.OPS", {})

    @register_op("activation")
    class Activation(CompositeOp):
        kind: str
        slope: float

    assert Activation("leaky", 0.1).op_kind is Kind.COMPOSITE


def test_a_kernel_overwrites_what_its_op_does():
    types = (TensorType(DType.F32, (9, 2)), TensorType(DType.F32, (3, 2)))
    graph = trace(
        lambda table, rows, indices: ops.PutRows()(table, -rows, indices),
        *types,
        TensorType(DType.I64, (3,)),
    )
    lowered = run_passes(graph, LOWERING)
    assert [node.overwritten for node in lowered.nodes] == [None, lowered.params[0]]


CONTROL = """
graph @main(%flag: bool[], %x: f32[2], %step: f32[2]) {
  %chosen = if(%flag, %x) : f32[2]
  with @then(%a: f32[2]) { return %a }
  with @else(%b: f32[2]) { %negated = neg(%b) : f32[2]  return %negated }
  %last = while(%chosen, %step, %flag) {carried = 1} : f32[2]
  with @test(%c: f32[2], %d: f32[2], %e: bool[]) { return %e }
  with @body(%f: f32[2], %g: f32[2], %h: bool[]) { %sum = add(%f, %g) : f32[2]  return %sum }
  return %last
}
"""


def test_bindings_say_which_values_are_one_variable():
    def merges(node):
        found = [*entry_merges(node.bindings), *exit_merges(node.bindings)]
        return [" > ".join(" ".join(x.name for x in side) for side in merge) for merge in found]

    branch, loop = parse_graph(CONTROL).nodes
    assert merges(branch) == ["x > a b", "a negated > chosen"]
    assert merges(loop) == ["chosen sum > c f last", "step > d g", "flag > e h"]
