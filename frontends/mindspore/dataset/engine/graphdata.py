"""`GraphData`. As in MindSpore, most results lose their axes of length 1."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.engine.mind_dataset import record_paths
from gradloom.runtime.data import draws
from gradloom.runtime.data.mindrecord.shard_reading import RecordFiles
from gradloom.runtime.data.mindrecord.stored_graph import NO_NODE, StoredGraph, ranks_within

Ids = Sequence[int] | Array


class SamplingStrategy(enum.IntEnum):
    RANDOM = 0
    EDGE_WEIGHT = 1


class OutputFormat(enum.IntEnum):
    NORMAL = 0
    COO = 1
    CSR = 2


class GraphData:
    def __init__(
        self,
        dataset_file: str,
        num_parallel_workers: int | None = None,
        working_mode: str = "local",
        hostname: str = "127.0.0.1",
        port: int = 50051,
        num_client: int = 1,
        auto_shutdown: bool = True,
    ) -> None:
        if working_mode != "local":
            raise unsupported(f"GraphData's working_mode {working_mode!r}")
        self._graph = StoredGraph(RecordFiles(record_paths(dataset_file)))

    def graph_info(self) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for kind, elements in (("node", self._graph.nodes), ("edge", self._graph.edges)):
            types, counts = (x.tolist() for x in np.unique(elements.types, return_counts=True))
            info[f"{kind}_type"], info[f"{kind}_num"] = types, dict(zip(types, counts, strict=True))
            info[f"{kind}_feature_type"] = list(elements.features)
        return info

    def get_all_nodes(self, node_type: int) -> Array:
        return self._graph.nodes.of_type(node_type).squeeze()

    def get_all_edges(self, edge_type: int) -> Array:
        return self._graph.edges.of_type(edge_type).squeeze()

    def get_nodes_from_edges(self, edge_list: Ids) -> Array:
        ends: Array = self._graph.ends[self._graph.edges.places(_ids(edge_list).ravel())]
        return ends.squeeze()

    def get_edges_from_nodes(self, node_list: Any) -> Array:
        """For each pair, the first edge from one to the other, or -1."""
        sources, targets = _ids(node_list).reshape(-1, 2).T
        counts, edges = self._graph.edges_from(sources, None)
        pairs = np.repeat(np.arange(len(counts)), counts)
        hits = np.flatnonzero(self._graph.ends[edges, 1] == targets[pairs])
        joined, first = np.unique(pairs[hits], return_index=True)
        found = np.full(len(counts), -1, np.int32)
        found[joined] = self._graph.edges.ids[edges[hits[first]]]
        return found.squeeze()

    def get_node_feature(self, node_list: Ids, feature_types: Ids) -> list[Array]:
        return [self._graph.nodes.feature(_ids(node_list), n).squeeze() for n in feature_types]

    def get_edge_feature(self, edge_list: Ids, feature_types: Ids) -> list[Array]:
        return [self._graph.edges.feature(_ids(edge_list), n).squeeze() for n in feature_types]

    def get_all_neighbors(
        self, node_list: Ids, neighbor_type: int, output_format: OutputFormat = OutputFormat.NORMAL
    ) -> Any:
        """By default a row for each node: itself, its neighbours, and -1 to fill the row."""
        nodes = _ids(node_list).ravel()
        counts, neighbors = self._neighbors(nodes, neighbor_type)
        if OutputFormat(output_format) is OutputFormat.COO:
            return np.stack([nodes.repeat(counts), neighbors], axis=1)
        if output_format == OutputFormat.CSR:
            return (counts.cumsum() - counts).astype(np.int32), neighbors
        table = np.full((len(nodes), counts.max()), NO_NODE, np.int32)
        table[np.arange(counts.max()) < counts[:, np.newaxis]] = neighbors
        return np.column_stack([nodes, table]).squeeze()

    def get_sampled_neighbors(
        self,
        node_list: Ids,
        neighbor_nums: Ids,
        neighbor_types: Ids,
        strategy: SamplingStrategy = SamplingStrategy.RANDOM,
    ) -> Array:
        """A row for each node: itself, then each hop's samples of the nodes of the hop before."""
        if len(neighbor_nums) != len(neighbor_types) or not len(neighbor_nums):
            raise bad_value("neighbor_nums and neighbor_types must each have an entry for each hop")
        is_even = SamplingStrategy(strategy) is SamplingStrategy.RANDOM
        hops, random = [_ids(node_list).reshape(-1, 1)], _random()
        for number, node_type in zip(neighbor_nums, neighbor_types, strict=True):
            counts, edges = self._graph.edges_from(hops[-1].ravel(), node_type)
            some = counts > 0
            picks = np.full((len(counts), arguments.integer("neighbor_nums", number)), NO_NODE)
            if is_even:
                chosen = _in_rounds(counts[some], number, random)
            else:
                chosen = _by_weight(counts[some], number, random, self._graph.weights[edges])
            picks[some] = self._graph.ends[edges[chosen], 1]
            hops.append(picks.reshape(len(hops[0]), -1).astype(np.int32))
        return np.hstack(hops).squeeze()

    def get_neg_sampled_neighbors(
        self, node_list: Ids, neg_neighbor_num: int, neg_neighbor_type: int
    ) -> Array:
        """A row for each node: itself, then other nodes that are not its neighbours."""
        nodes, random = _ids(node_list).ravel(), _random()
        number = arguments.integer("neg_neighbor_num", neg_neighbor_num)
        candidates = np.sort(self._graph.nodes.of_type(neg_neighbor_type))
        counts, neighbors = self._neighbors(nodes, neg_neighbor_type)
        table = np.full((len(nodes), number), NO_NODE, np.int32)
        for row, node, own in zip(table, nodes, np.split(neighbors, counts.cumsum()), strict=False):
            near = np.unique(np.append(own, node))
            barred = candidates.searchsorted(near)
            barred = barred[candidates.take(barred, mode="clip") == near]
            if free := len(candidates) - len(barred):
                rounds = range(-(-number // free))
                ranks = np.hstack([random.choice(free, min(free, number), False) for _ in rounds])
                skipped = (barred - np.arange(len(barred))).searchsorted(ranks, "right")
                row[:] = candidates[ranks + skipped][:number]
        return np.column_stack([nodes, table]).squeeze()

    def random_walk(
        self,
        target_nodes: Ids,
        meta_path: Ids,
        step_home_param: float = 1.0,
        step_away_param: float = 1.0,
        default_node: int = NO_NODE,
    ) -> Array:
        """Those of node2vec. A walk that comes to a dead end is filled with `default_node`."""
        home = 1 / arguments.number("step_home_param", step_home_param, 1e-4)
        away = 1 / arguments.number("step_away_param", step_away_param, 1e-4)
        starts, random = _ids(target_nodes).ravel(), _random()
        walks = np.full((len(starts), len(meta_path) + 1), default_node, np.int32)
        walks[:, 0] = starts
        for walk in walks:
            for step, node_type in enumerate(meta_path):
                _, choices = self._neighbors(walk[step : step + 1], node_type)
                if not len(choices):
                    break
                chances = np.ones(len(choices))
                if step:
                    _, near = self._neighbors(walk[step - 1 : step], node_type)
                    chances[~np.isin(choices, near)] = away
                    chances[choices == walk[step - 1]] = home
                walk[step + 1] = random.choice(choices, p=chances / chances.sum())
        return walks.squeeze()

    def _neighbors(self, nodes: Array, node_type: int) -> tuple[Array, Array]:
        counts, edges = self._graph.edges_from(nodes, node_type)
        return counts, self._graph.ends[edges, 1]


def _ids(given: Ids) -> Array:
    ids = np.asarray(given)
    if not ids.size:
        raise bad_value("a list of nodes or edges must not be empty")
    if ids.dtype.kind not in "iu" or (ids != ids.astype(np.int32)).any():
        raise bad_type(f"the ids of nodes and edges must be 32-bit ints, not {given!r:.80}")
    return ids.astype(np.int32)


def _random() -> np.random.Generator:
    return np.random.default_rng(draws.generator("graph").getrandbits(64))


def _in_rounds(counts: Array, number: int, random: np.random.Generator) -> Array:
    """`number` positions in each run. None comes again until all of its run have come."""
    rounds = -(-number // counts)
    lengths = counts.repeat(rounds)
    positions = (counts.cumsum() - counts).repeat(rounds * counts) + ranks_within(lengths)
    keys = np.arange(len(lengths)).repeat(lengths) + random.random(len(positions)) / 2
    shuffled: Array = positions[keys.argsort()][ranks_within(rounds * counts) < number]
    return shuffled.reshape(-1, number)


def _by_weight(counts: Array, number: int, random: np.random.Generator, weights: Array) -> Array:
    """`number` positions in each run, drawn with replacement."""
    totals = np.append(0, weights.cumsum())
    ends = counts.cumsum()[:, np.newaxis]
    starts = ends - counts[:, np.newaxis]
    drawn = random.uniform(totals[starts], totals[ends], (len(counts), number))
    positions: Array = (totals.searchsorted(drawn, "right") - 1).clip(starts, ends - 1)
    return positions
