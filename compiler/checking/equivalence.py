"""Checks that a pass kept a graph's meaning, by running both forms on seeded inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.finite_differences import check_gradient, expansion
from gradloom.compiler.checking.simulation import Ranks
from gradloom.compiler.errors import CheckError, MismatchError
from gradloom.compiler.ir import Array, DType, Graph, Node, TensorType, verify
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.printer import print_sizes
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.type_rules import widened
from gradloom.compiler.passes.sharding.partition import partition_request
from gradloom.compiler.reference.communicator import Replicas
from gradloom.compiler.reference.interpreter import Interpreter

_TOLERANCE = {DType.F16: 1e-2, DType.BF16: 8e-2, DType.F32: 1e-4, DType.F64: 1e-4}
"""float64 gets no less than float32, because it may have been computed from float32."""
_SUNK_STEPS = 3
_MOST_REGION_RUNS = 100_000


def random_array(type: TensorType, rng: np.random.Generator) -> Array:
    """Floats of the size that weights and activations have, or integers that can index or count."""
    if type.dtype is DType.BOOL:
        return np.asarray(rng.random(type.shape) < 0.5)
    if type.dtype.is_integer:
        return np.asarray(rng.integers(0 if type.shape else 2, 4, type.shape), type.dtype.numpy)
    if type.dtype.is_complex:
        a, b = (random_array(TensorType(type.dtype.real, type.shape), rng) for _ in range(2))
        return np.asarray(a + 1j * b, type.dtype.numpy)
    fan_in = max(type.size // max(type.shape[0], 1), 1) if type.rank > 1 else 1
    return np.asarray(rng.standard_normal(type.shape) * fan_in**-0.25, type.dtype.numpy)


def difference(found: Array, expected: Array, strictness: float = 1) -> str | None:
    """How two arrays differ by more than rounding explains, if they do."""
    if TensorType.of(found) != TensorType.of(expected):
        return f"{TensorType.of(found)}, not {TensorType.of(expected)}"
    if kind_of(expected) in "fc":
        # A sum's error follows the size of its terms, which the largest element stands for.
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        allowed = _TOLERANCE[DType.of(expected.dtype).real] * scale / strictness
        same = np.isclose(widened(found), widened(expected), 0, allowed, equal_nan=True)
    else:
        same = found == expected
    if np.all(same):
        return None
    wrong = np.argwhere(~np.asarray(same))
    first = tuple(wrong[0].tolist())
    count = f"{len(wrong)} of {expected.size} elements differ"
    return f"{found[first]!s} at {list(first)}, not {expected[first]!s} ({count})"


def check_same_values(before: Graph, after: Graph, *, gradients: bool = True) -> list[str]:
    """Raise MismatchError if the graphs differ. Returns notes on what could not be checked.

    With `gradients`, the requests in `before` are checked against finite differences. If only
    `after` reads the dataset queue, one call of it is compared with several plain steps. If it is
    one rank's share of `before`, all the ranks' shares are run together. Symbolic graphs are
    compared at their example sizes, and at others that their guards allow.
    """
    if not before.sizes:
        return _check_static(before, after, gradients)
    notes = (_check_at(sizes, before, after, gradients) for sizes in _trial_sizes(before, after))
    return list(dict.fromkeys(note for some in notes for note in some))


def _trial_sizes(before: Graph, after: Graph) -> list[Sizes]:
    """The example, and one with each symbol moved by another amount, if the guards let it move."""
    before, after = before.clone(), after.clone()
    for graph in (before, after):
        verify(graph)
    guards, other = (*before.guards, *after.guards), dict(before.sizes)
    for step, (name, size) in enumerate(before.sizes.items(), 1):
        nearby = (other | {name: n} for n in (size + step, size - 1, 2 * size) if n > 0)
        other = next((sizes for sizes in nearby if not broken(guards, sizes)), other)
    return [before.sizes, other] if other != before.sizes else [other]


def _check_at(sizes: Sizes, before: Graph, after: Graph, gradients: bool) -> list[str]:
    try:
        return _check_static(specialized(before, sizes), specialized(after, sizes), gradients)
    except MismatchError as error:
        raise MismatchError(f"at {print_sizes(sizes)}, {error}") from None


def _check_static(before: Graph, after: Graph, gradients: bool) -> list[str]:
    ranks = Ranks(before) if partition_request(before) and not partition_request(after) else None
    sunk = _batch_types(after) is not None and _batch_types(before) is None
    notes: dict[str, None] = {}
    for mirrored in (False, True):
        for draw in _draws(mirrored):
            expected = _run_plain(before, draw, notes if gradients else None, sunk=sunk)
            if expected.usable:
                break
        else:
            notes[expected.failure or "some values are not finite for any inputs tried"] = None
        if ranks:
            _compare(_run_shares(before, ranks, draw), expected)
        else:
            _compare(_run_sunk(after, draw) if sunk else _run_plain(after, draw, None), expected)
    return list(notes)


@dataclass(frozen=True)
class _Draw:
    """One seeded choice of values. State and batches have a stream each, so sinking keeps both."""

    mirrored: bool
    """Flips signs and flags, so that branches tend to go the other way."""
    positive_rank: float
    """Floats up to this rank are positive."""

    def arrays(self, types: Sequence[TensorType], *stream: int) -> list[Array]:
        rng = np.random.default_rng(stream)
        return [np.asarray(self._adjusted(random_array(type, rng))) for type in types]

    def _adjusted(self, array: Array) -> Array:
        if kind_of(array) == "f" and array.ndim <= self.positive_rank:
            return np.asarray(np.abs(array) + (0.5 if self.mirrored else 0.25), array.dtype)
        if self.mirrored and kind_of(array) in "bf":
            return ~array if kind_of(array) == "b" else -array
        return array


def _draws(mirrored: bool) -> Iterator[_Draw]:
    """Either sign first. Then positive vectors, for variances, and all positive, for logarithms."""
    return (_Draw(mirrored, rank) for rank in (-1, 1, np.inf))


class _Batches:
    def __init__(self, types: tuple[TensorType, ...], draw: _Draw) -> None:
        self._types, self._draw = types, draw
        self.taken = 0

    def next_types(self) -> tuple[TensorType, ...]:
        return self._types

    def take(self) -> Sequence[Array]:
        self.taken += 1
        return self._draw.arrays(self._types, 1, self.taken)


def _batch_types(graph: Graph) -> tuple[TensorType, ...] | None:
    readers = (node.op for node in graph.walk())
    return next((op.types for op in readers if isinstance(op, ops.Dequeue | ops.QueueHas)), None)


class _Run(Interpreter):
    """Runs a graph at any stage, and keeps everything that could be observed of it."""

    def __init__(self, graph: Graph, draw: _Draw, notes: dict[str, None] | None) -> None:
        self.batches = _Batches(_batch_types(graph) or (), draw)
        self.notices: set[str] = set()
        super().__init__(self.batches, self.notices.add, Replicas())
        self.results: list[Array] = []
        self.state = draw.arrays([param.type for param in graph.state_params], 0)
        self.failure: str | None = None
        self._graph, self._notes = graph, notes
        self._checked: set[Node] = set()
        self._region_runs = 0

    @property
    def usable(self) -> bool:
        arrays = [*self.results, *self.state]
        return self.failure is None and all(np.isfinite(array).all() for array in arrays)

    def step(self, inputs: Sequence[Array]) -> None:
        graph = self._graph
        values = dict(
            zip([*graph.inputs, *graph.state_params], [*inputs, *self.state], strict=True)
        )
        try:
            exits = self.run(graph, [values[param] for param in graph.params])
        except CheckError as error:
            self.failure = self.failure or f"the run stops at: {error}"
            return
        self.results = exits[: len(graph.results)]
        values.update(zip(graph.updates, exits[len(graph.results) :], strict=True))
        self.state = [values[param] for param in graph.state_params]

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        self._region_runs += 1
        if self._region_runs > _MOST_REGION_RUNS:
            raise CheckError("a loop that does not seem to end")
        return super().run(graph, arguments)

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        if not isinstance(node.op, ops.Grad):
            return super().run_node(node, inputs)
        results = self.run(expansion(node), inputs)
        if self._notes is not None and node not in self._checked:
            self._checked.add(node)
            self._check(node, inputs, self._notes)
        return results

    def _check(self, node: Node, inputs: Sequence[Array], notes: dict[str, None]) -> None:
        body = node.regions[0]
        if _batch_types(body) is not None:
            notes[f"@{body.name} reads the dataset queue, so it cannot be run twice"] = None
            return
        if any(isinstance(inner.op, ops.GroupOp) for inner in body.walk()):
            notes[f"@{body.name} has collectives, whose gradients need real ranks to check"] = None
            return
        self.run(body, inputs[: len(body.params)])  # Reaches the requests inside this one.
        if reason := check_gradient(node, inputs):
            notes[reason] = None


def _run_plain(
    graph: Graph, draw: _Draw, notes: dict[str, None] | None, *, sunk: bool = False
) -> _Run:
    """One step, or with `sunk` as many as a sunk call takes, reported as that call would."""
    run = _Run(graph, draw, notes)
    inputs = _Batches(tuple(value.type for value in graph.inputs), draw)
    for _ in range(_SUNK_STEPS if sunk else 1):
        run.step(inputs.take())
    if sunk:
        run.results.insert(0, np.array(_SUNK_STEPS, np.int64))
        run.batches.taken = _SUNK_STEPS
    return run


def _run_sunk(graph: Graph, draw: _Draw) -> _Run:
    run = _Run(graph, draw, None)
    run.step([np.array(_SUNK_STEPS, np.int64)])
    return run


class _Shares(_Run):
    ranks: Ranks

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        return self.ranks.run(arguments, self.notify)


def _run_shares(whole: Graph, ranks: Ranks, draw: _Draw) -> _Run:
    run = _Shares(whole, draw, None)
    run.ranks = ranks
    run.step(_Batches(tuple(value.type for value in whole.inputs), draw).take())
    return run


def _compare(found: _Run, expected: _Run) -> None:
    if found.failure != expected.failure:
        now, before = (run.failure or "the run ends normally" for run in (found, expected))
        raise MismatchError(f"{now}; before, {before}")
    if expected.failure:
        return
    if found.notices != expected.notices:
        raise MismatchError(f"notices {sorted(found.notices)}, not {sorted(expected.notices)}")
    if found.batches.taken != expected.batches.taken:
        raise MismatchError(f"{found.batches.taken} batches are read, not {expected.batches.taken}")
    compare_arrays("result", found.results, expected.results)
    compare_arrays("state", found.state, expected.state)


def compare_arrays(what: str, found: Sequence[Array], expected: Sequence[Array]) -> None:
    if len(found) != len(expected):
        raise MismatchError(f"{what} count {len(found)}, not {len(expected)}")
    for number, pair in enumerate(zip(found, expected, strict=True)):
        if fault := difference(*pair):
            raise MismatchError(f"{what} {number} is {fault}")
