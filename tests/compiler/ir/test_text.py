"""The IR's text form: what is stored stays readable, and what is malformed gets one clear error."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import IRError
from gradloom.compiler.ir import DType, Location, TensorType, print_graph, verify
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.compiler.ir.printer import FORMAT_VERSION

STORED = (Path(__file__).parents[1] / "fixtures" / "version_1.ir").read_text()
PRINTED = STORED[STORED.index("gradloom-ir") :]


def test_every_version_is_read_and_printed_as_stored():
    names = set()
    for path in (Path(__file__).parents[1] / "fixtures").glob("version_*.ir"):
        text = path.read_text()
        graph = parse_graph(text)
        assert print_graph(graph) == text[text.index("gradloom-ir") :]
        verify(graph)
        names |= {node.op.name for node in graph.walk()}
    assert names == set(OPS)


def test_version_1_keeps_its_meaning():
    graph = parse_graph(STORED)
    floats, packed, largest, conv = graph.results
    expected = np.float32([[1.5, -0.0, np.inf], [-np.inf, np.nan, 1e-7]])
    assert floats.op.value.tobytes() == expected.tobytes()
    assert floats.node.location == Location("train.py", 3, 'net."odd" é')
    assert packed.op.value.tolist() == list(range(-32, 33))
    assert largest.op.value.item() == 2**64 - 1
    assert conv.op == ops.Conv((2, 1), ((1, 0), (0, 1)), (1, 2), 2)
    assert conv.node.inputs[0].layout == (0, 2, 3, 1)
    assert [param.name for param in graph.state_params] == ["net.weight", "v"]
    assert [(old.name, new.name) for old, new in graph.updates.items()] == [("v", "grad")]


def test_a_later_version_is_refused_whatever_its_grammar():
    with pytest.raises(IRError, match=rf"new.ir:2: IR version {FORMAT_VERSION + 1}; this release"):
        parse_graph(f"// A comment.\ngradloom-ir {FORMAT_VERSION + 1}\nmodule <<< ?", "new.ir")


@pytest.mark.parametrize("dtype", DType)
@pytest.mark.parametrize("size", [1, 60, 200])
def test_constants_keep_their_bits(dtype, size):
    bits = np.random.default_rng(size).bytes(size * dtype.itemsize)
    array = np.frombuffer(bits, dtype.numpy).copy()
    if dtype is DType.BOOL:
        array = array.view(np.uint8) > 127
    elif dtype.is_float:
        array[np.isnan(array)] = np.nan  # Listed elements do not spell out a NaN's payload.
    graph = trace(lambda: ops.constant(array))
    assert parse_graph(print_graph(graph)).nodes[0].op == graph.nodes[0].op


def test_awkward_names_and_attributes_round_trip():
    names = ["a b", "a_b", "a_b_1", "a_b", "7", "", None, "é", "return"]
    graph = trace(lambda *x: ops.Relu(6)(x[0]), *[TensorType(DType.F32)] * len(names))
    graph.name = ""
    for param, name in zip(graph.params, names, strict=True):
        param.name = name
    text = print_graph(graph)
    assert print_graph(parse_graph(text)) == text


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n")],
)
def test_files_as_other_editors_save_them(encoding, newline, tmp_path):
    path = tmp_path / "saved.ir"
    path.write_bytes(STORED.replace("\n", newline).encode(encoding))
    assert print_graph(load_graph(path)) == PRINTED
    path.write_bytes(f"// Comment.{newline}{newline}?".encode(encoding))
    with pytest.raises(IRError, match=r"saved.ir:3:1: unexpected character"):
        load_graph(path)


FAULTS = {
    "%y = matmul(%x, %x) : f32[2,2]": "matmul(f32[2,3], f32[2,3]): the inner extents 3 and 2",
    "%y = exp(%x) : f32[3,2]": "gives (f32[2,3]), but is marked (f32[3,2])",
    "%y = exp(%x)": "each result of exp needs one type",
    "%y = mat_mul(%x) : f32[]": "unsupported op 'mat_mul'; did you mean 'matmul'?",
    "%y = exp(%z) : f32[2,3]": "%z is not defined",
    "%y = exp(%y) : f32[2,3]": "%y is not defined",
    "%x = exp(%w) : f32[3]": "%x is defined twice",
    "%y = exp(%x) : float[2,3]": "unknown element type 'float'",
    "%y = exp(%x) : f32[2,3]{0,0}": "not an order of its axes",
    "%y = exp(%x) : f32[2,-3]": "has a negative extent",
    "%y = exp(%x) : f32[0,999999999999,999999999999]": "too large to address",
    "%y = exp(%x) : f32[" + "1," * 70 + "1]": "at most 32 axes",
    "%y = exp(%x : f32[2,3]": "unexpected ':'; expected",
    "%y = exp(%x) {base = 2} : f32[2,3]": "exp has no attribute 'base'",
    "%y = reshape(%x) : f32[6]": "reshape needs the attribute 'shape'",
    "%y = reshape(%x) {shape = 6} : f32[6]": "expected a list",
    "%y = reshape(%x) {shape = [6.0]} : f32[6]": "expected int, not 6.0",
    "%y = reshape(%x) {shape = [6], shape = [6]} : f32[6]": "given twice",
    "%y = reshape(%x) {shape = " + "[" * 3000 + "]" * 3000 + "} : f32[6]": "nested too deeply",
    "%y = constant() {value = [1, 2]} : f32[3]": "2 elements cannot fill f32[3]",
    "%y = constant() {value = [[1, 2, 3], [4, 5, 6]]} : f32[3,2]": "shape [2, 3] cannot fill",
    "%y = constant() {value = [[1], [2, 3]]} : f32[3]": "not a list of f32",
    "%y = constant() {value = 1.5} : i32[]": "not a list of i32",
    "%y = constant() {value = 256} : u8[]": "not a list of u8",
    "%y = constant() {value = 1e39} : f32[]": "not a list of f32",
    '%y = constant() {value = ["1"]} : f32[1]': "not a list of f32",
    '%y = constant() {value = "AAA!"} : f32[]': "not a list of f32",
    'check(%x) {message = "\\q"}': "bad string",
    "fused() with @k() { return %x }": "%x is not defined",
    "fused(%w) with @k(state %p: f32[3]) { return }": "a region cannot have state",
    "fused() with @k() {" * 500 + "return }" * 500: "nested too deeply",
    "return %w -> %x } //": "%x is updated, but is not marked `state`",
    "return %x -> %w } //": "%w is f32[3], but is updated with f32[2,3]",
    "return %w -> %w, %w -> %w } //": "%w is updated twice",
}


@pytest.mark.parametrize("line", FAULTS, ids=lambda line: line[:60])
def test_malformed_text_gives_the_file_the_line_and_the_cause(line):
    text = f"graph @main(%x: f32[2,3], state %w: f32[3]) {{\n{line} return }}"
    with pytest.raises(IRError, match=rf"^bad\.ir:2:\d+: .*{re.escape(FAULTS[line])}"):
        parse_graph(text, "bad.ir")


@pytest.mark.parametrize("text", ["", "// Only a comment.", PRINTED[:500], PRINTED * 2])
def test_text_that_is_cut_or_runs_on(text):
    with pytest.raises(IRError, match=r"^bad\.ir:\d+:\d+: unexpected"):
        parse_graph(text, "bad.ir")


def test_mutated_text_is_refused_or_gives_a_valid_graph():
    rng = random.Random(0)
    tokens = re.findall(r'"[^"\n]*"|[%@]?[\w.]+|\s+|.', PRINTED)
    accepted = 0
    for _ in range(150):
        mutated, at = list(tokens), rng.choice([n for n, t in enumerate(tokens) if t.strip()])
        alike = [token for token in tokens if token[0].isdigit() == tokens[at][0].isdigit()]
        mutated[at] = rng.choice([rng.choice(alike), "", "-1", "0", tokens[at] * 2])
        try:
            graph = parse_graph("".join(mutated))
        except IRError as error:
            assert re.match(r"<text>:\d+", str(error))
        else:
            verify(graph)
            accepted += 1
    assert 0 < accepted < 75
