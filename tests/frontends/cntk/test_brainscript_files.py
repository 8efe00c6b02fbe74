"""CNTK 1's format. The conformance cases compare what CNTK 2.7 can load of it."""

import struct
from pathlib import Path

import cntk as C
import numpy as np
import onnx
import pytest
from support.onnx_runtime import run_model

from gradloom.compiler.errors import GradloomError, UnsupportedError
from gradloom.frontends.cntk._modelfile.brainscript.stored_network import (
    StoredNetwork,
    StoredNode,
    network_bytes,
)
from gradloom.frontends.cntk._modelfile.survey import survey

FROM_CNTK = Path(__file__).parents[2] / "conformance" / "files" / "cntk_legacy.dnn"
X = np.float32([[1, 2, 3, 4], [0.5, 0.25, 2, 1]])
W = np.float32([[1, -2, 3], [0, 5, 1]])
WINDOW = {"strides": (1,), "automatic": [False], "lower": (0,), "upper": (0,)}


def node(key, op, operands="", **fields):
    return StoredNode(key, op, fields, operands.split())


def parameter(key, value):
    value = np.float32(value)
    return node(key, "LearnableParameter", rate=1, shape=value.shape, value=value)


def network(*nodes, shape=(4,)):
    nodes = [node("x", "InputValue", shape=shape, axis=""), parameter("w", W), *nodes]
    nodes += [parameter("v", [2, 4, 8, 16])]
    return network_bytes(StoredNetwork({x.key: x for x in nodes}, []))


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (node("y", "DiagTimes", "v x"), X * [2, 4, 8, 16]),
        (node("y", "LookupTable", "w x"), (X.reshape(2, 2, 2) @ W).reshape(2, 6)),
        (node("y", "RowRepeat", "x", count=3), np.tile(X, 3)),
        (node("y", "KhatriRaoProduct", "x v"), np.kron([2, 4, 8, 16], X)),
        (node("y", "Times", "v x"), X[:, :, None] * [2, 4, 8, 16]),
        (node("y", "LegacyReshape", "x", rows=4, shape=(2, 1, 2)), X.reshape(2, 2, 1, 2)),
        (node("y", "PerDimMeanVarDeNormalization", "x v v"), X / [2, 4, 8, 16] + [2, 4, 8, 16]),
        (node("y", "SumColumnElements", "x"), X.sum(1, keepdims=True)),
        (node("y", "TransposeDimensions", "x", axes={"swap": [1, 2]}), X[:, :, None]),
        (node("y", "ReduceElements", "x", axes=[-2], how="Plus"), X.sum(0)),
        (node("y", "CrossEntropy", "v x"), -(np.log(X) * [2, 4, 8, 16]).sum()),
        (node("y", "MatrixL1Reg", "x"), X.sum()),
        (node("y", "MatrixL2Reg", "x"), np.linalg.norm(X)),
    ],
    ids=lambda item: getattr(item, "op", ""),
)
def test_nodes_that_cntk_2_dropped(last, expected):
    model = C.load_model(network(last))
    found = model.eval([X])
    np.testing.assert_allclose(found[0] if model.dynamic_axes else found, expected, rtol=1e-6)


def test_a_file_of_version_10_written_byte_by_byte():
    def words(*texts):
        return b"".join(text.encode("utf-16-le") + b"\0\0" for text in texts)

    def size(*numbers):
        return struct.pack(f"<{len(numbers)}Q", *numbers)

    data = words("BCN", "BVersion") + size(10) + words("EVersion") + size(3) + words("BNodeList")
    data += words("float", "LearnableParameter", "w") + struct.pack("<f3I", 1, 2, 1, 2) + b"d"
    data += words("BMAT") + size(4) + words("unnamed") + struct.pack("<I2Q2f", 0, 1, 2, 3, 5)
    data += words("EMAT", "float", "InputValue", "x") + struct.pack("<2Q2IQH", 0, 0, 1, 2, 1, 0)
    data += words("float", "Times", "z") + size(1) + words("ENodeList", "BRelation")
    data += words("w") + size(0) + words("x") + size(0) + words("z") + size(2) + words("w", "x")
    data += words("ERelation", "BRootNodes")
    roots = {"Feature": "x", "Label": "", "Criterion": "", "Eval": "", "Output": "z"}
    for group, members in roots.items():
        data += words(f"B{group}Nodes") + size(len(members)) + words(*members, f"E{group}Nodes")
    model = C.load_model(data + words("ERootNodes", "ECN"))
    assert model.eval([np.float32([[1, 10]])])[0].tolist() == [[53]]


def test_a_window_may_slide_along_the_channels():
    fields = WINDOW | {"window": (3, 1, 1), "automatic": [True, False, False]}
    conv = node("y", "Convolution", "k x", **fields)
    model = C.load_model(network(parameter("k", [[1], [10], [100]]), conv, shape=(4, 1, 1)))
    assert model.eval([X[:1, :, None, None]])[0].ravel().tolist() == [210, 321, 432, 43]


def test_selections_on_one_named_axis_can_meet(tmp_path):
    nodes = [node("ends", "Slice", "x", cuts=[(1, 3, 4, 1)])]
    for side in "ab":
        nodes += [node(f"{side}1", "Where", "ends", axis="WhereNodeAxis")]
        nodes += [node(f"{side}2", "PackedIndex", f"x {side}1")]
        nodes += [node(side, "GatherPacked", f"{side}2 x")]
    C.load_model(network(*nodes, node("y", "Plus", "a b"))).save(tmp_path / "new.model")
    steps = np.float32([[1, 2, 3, 0], [4, 5, 6, 1]])
    assert C.load_model(tmp_path / "new.model").eval([steps])[0].tolist() == [[8, 10, 12, 2]]


def test_a_model_is_inspected_trained_and_exported(tmp_path):
    nodes = [parameter("k", np.ones((4, 2))), node("z", "Times", "k x")]
    nodes += [node("labels", "InputValue", shape=(2,), axis="")]
    nodes += [node("mean", "Mean", "x", is_computed=True, value=X[0])]
    path = tmp_path / "old.dnn"
    path.write_bytes(network(*nodes, node("ce", "CrossEntropyWithSoftmax", "labels z")))
    assert survey(path).graph and "z.k" in survey(path).tensors

    model = C.load_model(path)
    assert [x.name for x in model.outputs] == ["ce", "mean"]
    z, label = C.combine([model.find_by_name("z")]), C.sequence.input_variable(2)
    trainer = C.Trainer(z, C.cross_entropy_with_softmax(z, label), C.sgd(z.parameters, 1))
    trainer.train_minibatch({z.arguments[0]: [X], label: [np.float32([[1, 0], [1, 0]])]})
    np.testing.assert_allclose(z.k.value, 1 + np.outer(X.mean(0), [0.5, -0.5]), rtol=1e-6)

    model.save(tmp_path / "new.onnx", format=C.ModelFormat.ONNX)
    (scores,) = run_model(onnx.load(tmp_path / "new.onnx"), X[:, None])
    np.testing.assert_allclose(scores[:, 0], X @ z.k.value, rtol=1e-6)


def test_a_file_cut_anywhere_says_so():
    content = FROM_CNTK.read_bytes()
    for length in [*range(8, len(content), 211), len(content) - 1]:
        with pytest.raises(GradloomError, match="the model is cut short"):
            C.load_model(content[:length])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (network(node("y", "Plus", "x nothing")), "lacks the node 'nothing'"),
        (network(node("y", "Plus", "x z"), node("z", "Tanh", "y")), "a loop without a past"),
        (network(node("y", "Mean", "x", value=X[0])), "before its Mean y was computed"),
        (network(node("y", "Pooling", "x", window=(2,), layout=0, **WINDOW)), '"legacy"'),
        (network(node("y", "Exp", "x")).replace(b"E\0x\0p\0", b"C\0R\0F\0"), "node 'CRF'"),
        (network(), "has no node that computes"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(content, reason, tmp_path):
    (tmp_path / "bad.dnn").write_bytes(content)
    with pytest.raises(GradloomError, match=f"bad.dnn.*{reason}"):
        C.load_model(tmp_path / "bad.dnn")


def test_an_op_that_the_format_lacks_is_not_saved(tmp_path):
    with pytest.raises(UnsupportedError, match="OneHotOp in CNTK 1's format"):
        C.debugging.save_as_legacy_model(C.one_hot(C.input_variable(1), 3), tmp_path / "old.dnn")
    assert not list(tmp_path.iterdir())
