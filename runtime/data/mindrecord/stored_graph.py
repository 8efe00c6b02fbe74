"""A graph whose nodes and edges are the records of MindRecord files. It is held in memory."""

from collections import defaultdict
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.mindrecord.shard_reading import RecordFiles

NO_NODE = -1
_SCALARS = {"first_id": "i", "second_id": "i", "third_id": "i", "type": "i", "attribute": "U"}


class GraphElements:
    """The nodes or the edges. A place is a position in the order of the files."""

    def __init__(self, kind: str, file: str, records: list[dict[str, Any]]) -> None:
        self._kind, self._file = kind, file
        self.ids, self.types = _ids(file, records, "first_id"), _ids(file, records, "type")
        self._by_id = np.argsort(self.ids, kind="stable")
        self._sorted = self.ids[self._by_id]
        owners = defaultdict(list)
        for place, record in enumerate(records):
            for number in record[f"{kind}_feature_index"].ravel().tolist():
                if number >= 0:
                    owners[number].append(place)
        self.features = {n: self._feature(n, records, owners[n]) for n in sorted(owners)}
        """A row for each place, and then one for `NO_NODE`. Those that lack a feature have 0."""

    def _feature(self, number: int, records: list[dict[str, Any]], places: list[int]) -> Array:
        name = f"{self._kind}_feature_{number}"
        if name not in records[0]:
            raise DataError(f"{self._file} has no field '{name}', which its records refer to")
        rows = [np.ravel(records[place][name]) for place in places]
        if len(sizes := {row.size for row in rows}) > 1:
            raise DataError(f"'{name}' in {self._file} has {min(sizes)} to {max(sizes)} values")
        table = np.zeros((len(records) + 1, rows[0].size), rows[0].dtype)
        table[places] = rows
        return table

    def of_type(self, number: int) -> Array:
        found: Array = self.ids[self.types == number]
        if not len(found):
            raise DataError(f"{self._file} has no {self._kind} of the type {number}")
        return found

    def places(self, ids: Array, *, or_none: bool = False) -> Array:
        """With `or_none`, `NO_NODE` is allowed, and its place is the one after the last."""
        at = self._sorted.searchsorted(ids)
        wrong = (at == self._sorted.searchsorted(ids, "right")) & ~(or_none & (ids == NO_NODE))
        if wrong.any():
            raise DataError(f"{self._file} has no {self._kind} with the id {ids[wrong].flat[0]}")
        return np.where(ids == NO_NODE, len(self.ids), self._by_id.take(at, mode="clip"))

    def feature(self, ids: Array, number: int) -> Array:
        if number not in self.features:
            raise DataError(f"{self._file} has no {self._kind} feature of the type {number}")
        rows: Array = self.features[number][self.places(ids, or_none=True)]
        return rows


def _ids(file: str, records: list[dict[str, Any]], name: str) -> Array:
    values = [record[name] for record in records]
    if not all(-(2**31) <= value < 2**31 for value in values):
        raise DataError(f"a '{name}' in {file} does not fit in 32 bits")
    return np.array(values, np.int32)


class StoredGraph:
    def __init__(self, files: RecordFiles) -> None:
        for field in files.fields([*_SCALARS, "node_feature_index", "edge_feature_index"]):
            is_list = field.name not in _SCALARS
            if (field.dtype.kind, field.in_blob) != (_SCALARS.get(field.name, "i"), is_list):
                raise DataError(f"{files.name} is not a graph: '{field.name}' has the wrong type")
        fields = files.fields(None)
        records: dict[str, list[dict[str, Any]]] = {"n": [], "e": []}
        for index in range(len(files)):
            record = files.record(index, fields)
            if record["attribute"] not in records:
                raise DataError(f"{files.describe(index)} is neither a node, n, nor an edge, e")
            records[record["attribute"]].append(record)
        files.close()
        self.nodes = GraphElements("node", files.name, records["n"])
        self.edges = GraphElements("edge", files.name, records["e"])
        ends = [_ids(files.name, records["e"], name) for name in ("second_id", "third_id")]
        self.ends = np.stack(ends, axis=1)
        self.weights = np.array([edge.get("weight", 1) for edge in records["e"]], np.float64)
        self._end_places = self.nodes.places(self.ends)
        self._links: dict[int | None, tuple[Array, Array]] = {}

    def edges_from(self, nodes: Array, node_type: int | None) -> tuple[Array, Array]:
        """How many edges go from each node to nodes of that type, and the places of them all."""
        if node_type not in self._links:
            self._links[node_type] = self._by_source(node_type)
        starts, edges = self._links[node_type]
        places = self.nodes.places(nodes, or_none=True)
        counts = starts[places + 1] - starts[places]
        return counts, edges[np.repeat(starts[places], counts) + ranks_within(counts)]

    def _by_source(self, node_type: int | None) -> tuple[Array, Array]:
        sources, targets = self._end_places.T
        edges = np.arange(len(sources))
        if node_type is not None:
            self.nodes.of_type(node_type)
            edges = edges[self.nodes.types[targets] == node_type]
        edges = edges[np.argsort(sources[edges], kind="stable")]
        return sources[edges].searchsorted(np.arange(len(self.nodes.ids) + 2)), edges


def ranks_within(counts: Array) -> Array:
    """0, 1, ... within each of some consecutive runs of these lengths."""
    ranks: Array = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return ranks
