"""A CNTK 1 file as a whole: its nodes, then their operands' names, then groups of nodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradloom.compiler.errors import shortened
from gradloom.frontends.cntk._modelfile.brainscript.binary_fields import FieldReader, FieldWriter
from gradloom.frontends.cntk._modelfile.brainscript.node_layouts import (
    LAYOUTS,
    NEWEST,
    RENAMED,
    Fields,
    read_fields,
    write_fields,
)
from gradloom.frontends.cntk._modelfile.dictionary import FormatError
from gradloom.frontends.common.script.location import unsupported

MARK = "BCN\0".encode("utf-16-le")
_WRITTEN_VERSION = 30
_PRECISIONS = {"float": np.float32, "double": np.float64, "half": np.float32}
_GROUPS = ("FeatureNodes", "LabelNodes", "CriterionNodes", "EvalNodes", "OutputNodes")
_RESULT_GROUPS = ("CriterionNodes", "CriteriaNodes", "EvalNodes", "OutputNodes")
_UID, _NAME = "__v2libuid__", "__v2libname__"


@dataclass
class StoredNode:
    key: str
    """Unique in the file. CNTK 2 makes it of a uid and a name."""
    op: str
    fields: Fields = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    dtype: Any = np.float32

    @property
    def name(self) -> str:
        return self.key.partition(_NAME)[2] if self.key.startswith(_UID) else self.key


def key_of(uid: str, name: str) -> str:
    return f"{_UID}{uid}{_NAME}{name}"


@dataclass
class StoredNetwork:
    nodes: dict[str, StoredNode]
    results: list[str]
    """The nodes that are marked as criteria, metrics or outputs."""
    version: int = _WRITTEN_VERSION


def read_network(data: bytes) -> StoredNetwork:
    file = FieldReader(data)
    file.expect("BCN")
    if file.skips("BVersion"):
        file.version = file.number("Q")
        file.expect("EVersion")
    if not 0 < file.version <= NEWEST:
        raise FormatError(f"is damaged: CNTK 1's format has no version {file.version}")
    nodes = _read_nodes(file)
    file.expect("BRelation")
    for _ in nodes:
        key, operands = file.text(), file.texts()
        _require_listed([key, *operands], nodes)
        nodes[key].operands = operands
    file.expect("ERelation")
    results = _read_results(file)
    _require_listed(results, nodes)
    file.expect("ECN")
    return StoredNetwork(nodes, results, file.version)


def _read_nodes(file: FieldReader) -> dict[str, StoredNode]:
    count, nodes = file.number("Q"), dict[str, StoredNode]()
    file.expect("BNodeList")
    for _ in range(count):
        node = _read_node(file)
        if nodes.setdefault(node.key, node) is not node:
            raise FormatError(f"is damaged: two nodes are named {shortened(repr(node.key))}")
    file.expect("ENodeList")
    if file.version < 7:
        for node in nodes.values():
            node.dtype = file.dtype or np.float32
    return nodes


def _read_node(file: FieldReader) -> StoredNode:
    if file.version >= 7:
        if (precision := file.text()) not in _PRECISIONS:
            raise FormatError(f"is damaged: a node has the type {shortened(repr(precision))}")
        file.dtype = _PRECISIONS[precision]
    op, key = file.text(), file.text()
    if (op := RENAMED.get(op, op)) not in LAYOUTS:
        raise unsupported(f"CNTK 1's node {shortened(repr(op))}, as at {shortened(repr(key))}")
    return StoredNode(key, op, read_fields(file, op), dtype=file.dtype)


def _read_results(file: FieldReader) -> list[str]:
    file.expect("BRootNodes")
    results = []
    while not file.skips("ERootNodes"):
        group, members = file.text()[1:], file.texts()
        file.expect(f"E{group[:40]}")
        results += members if group in _RESULT_GROUPS else []
    return results


def _require_listed(keys: list[str], nodes: dict[str, StoredNode]) -> None:
    if missing := [key for key in keys if key not in nodes]:
        raise FormatError(f"is damaged: it lacks the node {shortened(repr(missing[0]))}")


def network_bytes(network: StoredNetwork) -> bytes:
    file, nodes = FieldWriter(), network.nodes.values()
    file.text("BCN", "BVersion")
    file.number("Q", _WRITTEN_VERSION)
    file.text("EVersion")
    file.number("Q", len(nodes))
    file.text("BNodeList")
    for node in nodes:
        file.dtype = node.dtype
        file.text("double" if node.dtype is np.float64 else "float", node.op, node.key)
        write_fields(file, node.op, node.fields)
    file.text("ENodeList", "BRelation")
    for node in nodes:
        file.text(node.key)
        file.texts(node.operands)
    file.text("ERelation", "BRootNodes")
    for group in _GROUPS:
        file.text(f"B{group}")
        file.texts(network.results if group == "OutputNodes" else [])
        file.text(f"E{group}")
    file.text("ERootNodes", "ECN")
    return b"".join(file.parts)
