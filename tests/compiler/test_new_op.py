"""Ops that do not decompose, defined in this one file. No pass has heard of them."""

from contextlib import contextmanager

import numpy as np
import pytest
from support.compare import assert_devices_agree

from gradloom.compiler import ops
from gradloom.compiler.codegen.regions.arithmetic import elementwise_rules
from gradloom.compiler.codegen.regions.elements import element_rules, view_rules
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import Kind, Op, register_op
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.types import CHANNELS_LAST
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Move, title

NEW = {}


@contextmanager
def kept_from_other_tests():
    known = set(OPS)
    yield
    NEW.update({name: OPS.pop(name) for name in set(OPS) - known})


with kept_from_other_tests():

    @register_op("softsign")
    class Softsign(Op):
        op_kind = Kind.ELEMENTWISE
        element_cost = 9

        def infer(self, x):
            return x

        def reference(self, x):
            return x / (np.abs(x) + 1)

    @elementwise_rules.on(Softsign)
    def _softsign(op, x):
        return x / (x.builder.apply("abs", x) + 1)

    @register_op("mirror")
    class Mirror(ops.View):
        axis: int

        def infer(self, x):
            return x

        def reference(self, x):
            return np.flip(x, self.axis)

    @view_rules.on(Mirror)
    def _mirror(op, x, at):
        return (*at[: op.axis], x.shape[op.axis] - 1 - at[op.axis], *at[op.axis + 1 :])

    @register_op("row_difference")
    class RowDifference(Op):
        op_kind = Kind.GATHER

        def infer(self, x):
            return x.with_shape((x.shape[0] - 1, *x.shape[1:]))

        def reference(self, x):
            return np.diff(x, axis=0)

    @element_rules.on(RowDifference)
    def _row_difference(op, elements, node, at, guards):
        (x,) = node.inputs
        return [elements.read(x, (at[0] + 1, *at[1:]), guards) - elements.read(x, at, guards)]

    @register_op("undeclared")
    class Undeclared(Op):
        def infer(self, x):
            return x

        def reference(self, x):
            return x


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for name, cls in NEW.items():
        monkeypatch.setitem(OPS, name, cls)


NETWORK = """
graph @main(%x: f32[2,8,6,6], state %w: f32[8,8,1,1]) {
  %first = conv(%x, %w) : f32[2,8,6,6]
  %soft = softsign(%first) : f32[2,8,6,6]
  %mirrored = mirror(%soft) {axis = 3} : f32[2,8,6,6]
  %second = conv(%mirrored, %w) : f32[2,8,6,6]
  %y = relu(%second) : f32[2,8,6,6]
  return %y
}
"""
UPDATE = """
graph @main(state %w: f32[5,16], state %v: f32[5,16]) {
  %new = softsign(%w) : f32[5,16]
  %mirrored = mirror(%v) {axis = 0} : f32[5,16]
  %steps = row_difference(%w) : f32[4,16]
  %total = reduce_sum(%steps) {axes = [0]} : f32[16]
  return %total, %new -> %w, %mirrored -> %v
}
"""


def lowered(text):
    return run_passes(parse_graph(text), [*graph_passes(), *LOWERING])


def test_they_fuse_into_convolutions_and_keep_their_layout():
    graph = lowered(NETWORK)
    assert list(map(title, graph.nodes)) == ["copy", "conv", "softsign+mirror+conv+relu"]
    ours = [node for node in graph.walk() if node.op.name in NEW]
    assert [node.output.layout for node in ours] == [CHANNELS_LAST] * 2


def test_state_is_read_first_and_overwritten_in_place_only_where_that_is_safe():
    plan = plan_memory(lowered(UPDATE))
    runs = {title(step.node): step for step in plan.steps if not isinstance(step, Move)}
    assert list(runs).index("row_difference+reduce_sum") < list(runs).index("softsign")
    assert runs["softsign"].outputs == [plan.state[0]]
    assert [step.target for step in plan.steps if isinstance(step, Move)] == [plan.state[1]]


@pytest.mark.parametrize("text", [NETWORK, UPDATE], ids=["network", "update"])
def test_their_kernels_agree_with_their_meanings(text, cuda):
    for device in ("cpu", cuda):
        assert_devices_agree(parse_graph(text), device=device)


def test_an_op_that_declares_nothing_is_refused_by_name():
    graph = parse_graph("graph @main(%x: f32[4]) { %y = undeclared(%x) : f32[4]  return %y }")
    with pytest.raises(UnsupportedError, match="no kernel can be generated for undeclared"):
        assert_devices_agree(graph)
