"""Traces a block as a region that is recomputed, or mapped over a batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.scan import slice_type
from gradloom.compiler.ops.vectorizing import dependents
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.trace import current_frame


@contextmanager
def recomputed(*, results: bool = False) -> Iterator[None]:
    """The backward pass runs the block's ops again. With `results` it keeps none of their values.

    Whatever the block makes becomes a result of its region when it is first used outside.
    """
    outer = current_frame()
    if outer is None or not outer.is_differentiated:
        yield
        return
    frame = outer.child("recomputed")
    try:
        with frame:
            yield
    finally:
        frame.request = outer.emit(ops.Recompute(results), list(frame.captures), [frame.graph])
        for state, value in frame.written.items():
            outer.write(state, outer.own(value))


def mapped(
    function: Callable[[list[Value]], tuple[list[Value], list[Value]]], batches: Sequence[Value]
) -> list[Value]:
    """Apply a function to each slice of the batches, tracing it once.

    It gives the results to stack, and then those that are the same for all slices.
    """
    outer = tracing_frame()
    with outer.child("mapped", conditional=True) as frame:
        slices = [frame.parameter(slice_type(x.type), x.name) for x in batches]
        stacked, shared = function(list(slices))
        frame.graph.results = [frame.own(x) for x in (*stacked, *shared, *frame.written.values())]
    varying, count = dependents(frame.graph, slices), len(stacked) + len(shared)
    if not varying.isdisjoint(frame.graph.results[len(stacked) : count]):
        raise bad_usage("a result that depends on a mapped argument needs an axis in 'out_axes'")
    if not varying.isdisjoint(frame.graph.results[count:]):
        raise bad_usage(
            "under vmap, each slice assigns another value to one parameter, "
            "as a batch norm does in training"
        )
    op = ops.Vmap(batches[0].shape[0], len(batches), len(shared) + len(frame.written))
    results = op.emit(*batches, *frame.captures, regions=[frame.graph])
    for state, value in zip(frame.written, results[count:], strict=True):
        outer.write(state, value)
    return results[:count]
