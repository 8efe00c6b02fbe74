"""The builder that ops emit into outside any trace."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, Graph, Location, Node, Op, Value
from gradloom.compiler.ir.builder import checked_types
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.frontends.common.script.location import bad_usage, script_location
from gradloom.frontends.common.tracing.eager.applications import Application, Applications
from gradloom.frontends.common.tracing.eager.loans import Loan
from gradloom.frontends.common.tracing.eager.pending import PendingGraph
from gradloom.frontends.common.tracing.known import Known, SharedArray
from gradloom.runtime import State
from gradloom.runtime.comm.world import world

_INTERPRETER = Interpreter(communicator=world)
_LEAST_LENT_BYTES = 16 << 10
_array_of = attrgetter("array")


def escaped() -> Exception:
    return bad_usage(
        "this tensor was made while its function was being compiled, and has no value; "
        "return it from the function instead of storing it"
    )


def evaluated(
    op: Op, inputs: Sequence[Any], location: Location | None = None, regions: Sequence[Graph] = ()
) -> Node:
    """A node of no graph, whose results NumPy has computed."""
    node = Node(op, (), (), regions, location)
    node.outputs += _known(_INTERPRETER.run_node(node, [x.array for x in inputs]), inputs)
    return node


def _known(results: Sequence[Array], inputs: Sequence[Known]) -> list[Known]:
    for value in inputs:
        if type(value) is SharedArray:
            results = [x.copy() if np.may_share_memory(x, value.array) else x for x in results]
    return list(map(Known, results))


@np.errstate(all="ignore")
def _computed(application: Application, inputs: Sequence[Known]) -> list[Known]:
    return _known(application.evaluate(list(map(_array_of, inputs))), inputs)


class Recorder(Builder):
    """Each thread has one. It is entered for each of the script's operations."""

    def __init__(self) -> None:
        super().__init__(Graph())
        self._pending: Callable[[], PendingGraph | None] = _no_graph
        self._is_between_operations = True
        self._applications = Applications()
        self.defers = True

    def locate(self) -> Location | None:
        return script_location()

    def emit(self, op: Op, inputs: Sequence[Value], regions: Sequence[Graph] = ()) -> Node:
        if regions:
            return self._evaluate_in_full(op, inputs, regions)
        node = Node(op, (), ())
        node.outputs += [Known(op.value)] if type(op) is ops.Constant else self._apply(op, inputs)
        return node

    def operate(self, op: Op, inputs: Sequence[Value]) -> Any:
        """For an operation that is one op with one result. It need not enter the builder."""
        (result,) = self._apply(op, inputs)
        if result.is_waiting:
            self._end_operation()
        return result

    def _apply(self, op: Op, inputs: Sequence[Any]) -> Sequence[Any]:
        is_waiting, key = False, [id(op)]
        for value in inputs:
            if not isinstance(value, Known):
                raise escaped()
            is_waiting |= value.is_waiting
            key.append(id(value.type))
        application = self._applications.find(op, inputs, tuple(key))
        if not application.is_pure:
            return self._evaluate_in_full(op, inputs, ()).outputs
        if (is_waiting or not application.is_cheap) and application.can_wait and self.defers:
            return self._record(application, inputs)
        return _computed(application, inputs)

    def _evaluate_in_full(self, op: Op, inputs: Sequence[Value], regions: Sequence[Graph]) -> Node:
        """An effect reports its location."""
        if not all(isinstance(value, Known) for value in inputs):
            raise escaped()
        location = self.locate()
        checked_types(op, inputs, regions, location)
        return evaluated(op, inputs, location, regions)

    def _record(self, application: Application, inputs: Sequence[Known]) -> Sequence[Value]:
        if type(application.op) is ops.Slice and type(inputs[0]) is Loan:
            return [Known(inputs[0].part(application.op))]
        if type(application.op) is ops.Pow and not (inputs[1].is_waiting or inputs[1].shape):
            application = application.small_powers.get(inputs[1].array.item(), application)
        graph = self._pending()
        # Ending a full graph where it began cuts a loop into graphs that are all alike.
        is_full = graph and graph.load >= 1 and self._is_between_operations
        if graph and is_full and application.name == graph.first.name:
            graph.run()
        if graph is None or not graph.is_open:
            graph = PendingGraph(application)
            self._pending = weakref.ref(graph)
        self._is_between_operations = False
        return graph.add(application, inputs)

    def __exit__(self, *exception: object) -> None:
        Builder.__exit__(self)
        self._end_operation()

    def _end_operation(self) -> None:
        self._is_between_operations = not self._tokens
        graph = self._pending()
        if graph and (graph.shares_arrays or (graph.load >= 2 and not self._tokens)):
            self.flush()

    def flush(self) -> None:
        graph, self._pending = self._pending(), _no_graph
        if graph:
            graph.run()


def _no_graph() -> None:
    return None


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.recorder = Recorder()


this_thread = _ThisThread()


def flush() -> None:
    """Run the ops that this thread has recorded."""
    this_thread.recorder.flush()


@contextmanager
def at_once() -> Iterator[None]:
    """Leave each of the block's ops to NumPy, as it is applied."""
    recorder = this_thread.recorder
    before, recorder.defers = recorder.defers, False
    try:
        yield
    finally:
        recorder.defers = before


def present_value(state: State) -> Known:
    if state.type.nbytes < _LEAST_LENT_BYTES or not state.can_lend:
        return Known(state.read())
    loan = Loan(state)
    state.lend(loan, flush)
    return loan
