"""Symbolic extents in IR text."""

import re
from pathlib import Path

import numpy as np
import pytest

from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.errors import IRError, MismatchError, OpError
from gradloom.compiler.ir import print_graph
from gradloom.compiler.ir.assumptions import TraceAssumptions
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime import Program

FIXTURE = Path(__file__).parents[1] / "fixtures" / "version_2.ir"


def test_version_2_keeps_its_meaning():
    program = Program.load(FIXTURE, {"bias": np.zeros(64)})
    assert program.graph.sizes == {"b": 8, "t": 37, "h": 11, "w": 9}
    run = program.compile("reference")
    x = np.random.default_rng(0).random((2, 5, 64), np.float32)
    last, pooled, some, share, _ = run(x, np.ones((2, 3, 2, 3), np.float32))
    np.testing.assert_array_equal(last, x[:, ::-2])
    assert (pooled[0, 0].tolist(), some.tolist(), share) == ([[4, 2]], [0, 1, 2, 3, 4], 2)
    np.testing.assert_allclose(program.state()["bias"], x.mean((0, 1)), 1e-6)
    with pytest.raises(OpError, match="needs b != 1, but was given b = 1"):
        run(x[:1], np.ones((1, 3, 2, 3), np.float32))


@pytest.mark.parametrize("sink", [False, True])
def test_every_stage_is_read_back(sink):
    def read_back(name, graph, context):
        text = print_graph(graph)
        assert print_graph(parse_graph(text)) == text

    run_passes(parse_graph(FIXTURE.read_text()), [*graph_passes(sink=sink), *LOWERING], read_back)


def test_printing_adds_no_guard():
    graph = parse_graph(FIXTURE.read_text())
    with TraceAssumptions(graph.sizes) as assumptions:
        print_graph(graph)
    assert not assumptions.guards


@pytest.mark.parametrize(
    ("clauses", "sizes", "guards"),
    [
        ("", {"b": 16, "Time": 16}, []),
        ("sizes(Time = 3) guards(b > 100)", {"Time": 3, "b": 128}, ["b >= 101"]),
        ("guards(2 * b == Time, 9 > b)", {"b": 8, "Time": 16}, ["Time-2*b == 0", "b <= 8"]),
        ("guards(b/(Time-20) < 1)", {"b": 16, "Time": 64}, ["Time >= 21", "b/(Time-20) <= 0"]),
    ],
)
def test_sizes_that_are_left_out_meet_the_guards(clauses, sizes, guards):
    graph = parse_graph(f"graph @main(%x: f32[b, Time + 1]) {clauses} {{ return %x }}")
    assert (graph.sizes, list(map(str, graph.guards))) == (sizes, guards)


def counted(extent):
    return f"(%x: f32[b,t]) {{ %n = extent() {{length = {extent}}} : i64[]"


SLICE = "%y = slice(%x) {start = [99], step = [1], shape = [1]} : f32[1]"
FAULTS = {
    counted("s+1"): "no input's axis gives the symbol 's'",
    counted("s"): "unknown word 's'",
    counted("t/0"): "the divisor 0 is not positive",
    counted("t/(b-16)"): "the divisor b-16 is not positive at the example sizes b = 16",
    counted("ceil(t,b-16)"): "the divisor b-16 is not positive",
    counted("t*1.5"): "'t*1.5' is not an extent",
    counted("pow(b,t)"): "'pow(b,t)' is not an extent",
    counted("t**2"): "unexpected '*'",
    counted("t*" + "9" * 30): "does not fit in 64 bits",
    counted("t*" + "9" * 9000): "too complex",
    counted("*".join("t" * 16)): "does not fit in 64 bits at the example sizes t = 16",
    counted("*".join(["(b+t+t/2+t/3+t/5)"] * 40)): "too complex",
    counted("*".join("t" * 12) + "/(t+b+b/2+b/3+b/5+b/7)"): "too complex",
    counted("max(b,-t+2*" * 40 + "t" + ")" * 40): "too complex",
    counted("(" * 3000 + "t" + ")" * 3000): "nested too deeply",
    "(%x: f32[t]) { %y = exp(%x) : f32[s]": "no input's axis gives the symbol 's'",
    "(%x: f32[t/2]) {": "no input's axis gives the symbol 't'",
    "(%x: f32[t]) sizes(s = 2) {": "no input's axis gives the symbol 's'",
    "(%x: f32[t], state %w: f32[t]) {": "%w is state, which cannot have a symbolic extent",
    "(%x: f32[inf]) {": "'inf' is a reserved word",
    "(%x: f32[2*f32]) {": "'f32' is a reserved word",
    "(%x: f32[in]) {": "'in' is a reserved word",
    "(%x: f32[t]) sizes(t = 0) {": "must be positive",
    "(%x: f32[t]) sizes(t = 1, t = 2) {": "given twice",
    "(%x: f32[t-9]) sizes(t = 8) {": "f32[t-9] has a negative extent at the example sizes t = 8",
    "(%x: f32[t,t,t]) sizes(t = 999999999) {": "too large to address at the example sizes",
    "(%x: f32[t]) sizes(t = 4) guards(t > 4) {": "t >= 5 does not hold at the example sizes t = 4",
    "(%x: f32[t]) guards(t < t) {": "this guard depends on no symbol",
    "(%x: f32[t], %y: f32[t//2]) {": "(`//` starts a comment; `/` rounds down)",
    f"(%x: f32[t]) {{ {SLICE}": "at the example sizes t = 16; sizes(...) can give others",
    "(%x: f32[t], %y: f32[s]) { %z = add(%x, %y) : f32[t]": "add(f32[t], f32[s])",
    "(%x: f32[t]) sizes(t = 1) { %y = concat(%x) {axis = t-1} : f32[t]": "needs a number for t",
    "(%x: f32[t]) { %y = constant() {value = [1]} : f32[t]": "cannot fill f32[t]",
    "(%x: f32[t]) { %y = relu(%x) {limit = t} : f32[t]": "expected float, not t",
    "(%x: f32[t]) { fused() with @k() sizes(t = 1) { return }": "only the outermost graph",
    f"(%x: f32[t,{'t+1,' * 20}t]) sizes(t = 1) {{": "too complex to multiply",
    f"() sizes({', '.join(f's{n} = 1' for n in range(65))}) {{": "at most 64 symbols",
}


@pytest.mark.parametrize("rest", FAULTS, ids=lambda rest: rest[:70])
def test_a_fault_is_located(rest):
    with pytest.raises(IRError, match=rf"^bad\.ir:2:\d+: .*{re.escape(FAULTS[rest])}"):
        parse_graph(f"gradloom-ir 2\ngraph @main{rest} return }}", "bad.ir")


def test_version_1_has_no_symbols():
    with pytest.raises(IRError, match=r"2:23: 't' is a symbol, which needs `gradloom-ir 2`"):
        parse_graph("gradloom-ir 1\ngraph @main(%x: f32[2,t]) { return }")


def test_values_are_compared_away_from_the_example_too():
    before, after = (parse_graph(f"graph @main{counted(n)} return %n }}") for n in ("t", "16"))
    with pytest.raises(MismatchError, match="at b = 17, t = 18, result 0 is 16"):
        check_same_values(before, after)
