"""A gradient of code that the script runs itself, between a call that opens and one that closes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.history import History
from gradloom.frontends.common.compiled.outcome import OutcomeTemplate
from gradloom.frontends.common.compiled.survivors import Survivors
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.eager.recorder import flush
from gradloom.frontends.common.tracing.executables import executable_for
from gradloom.frontends.common.tracing.trace import CallValues, Strategy, Trace


class _Everything:
    def __contains__(self, item: object) -> bool:
        return True


class GradientTape:
    """A trace that serves one call. Its Python runs once, and equal graphs share an executable."""

    def __init__(self, history: History, arguments: Sequence[BaseTensor]) -> None:
        flush()
        history.turnover.calls += 1
        self._trace = trace = Trace("tape", Strategy.STEPWISE, python=True)
        trace.lifter = history.lifter(None, scalars=True, tensors=True)
        trace.turnover, trace.host_rules = history.turnover, history.host_rules
        trace.note_effect("records a tape")
        # Which tensors are weights is told only at the end, so none may become a constant.
        trace.outer.varying = _Everything()
        for tensor in arguments:
            trace.outer.bind(tensor)
        self._root, self._forward = ExitStack(), ExitStack()
        self._root.enter_context(trace.root)
        self._root.enter_context(trace.symbols)
        self.frame = self._forward.enter_context(trace.root.child("forward"))
        self.frame.differentiates = True

    def close(
        self,
        outputs: Sequence[BaseTensor] = (),
        sources: Sequence[BaseTensor] = (),
        seeds_for: Callable[[list[Value]], Sequence[Value]] = lambda outputs: (),
    ) -> list[BaseTensor]:
        """Run what was recorded, and give the gradient by each source.

        A tape whose request is refused stays open.
        """
        trace, frame = self._trace, self.frame
        results = [tensor._read() for tensor in outputs]
        seeds, starts = seeds_for(results), [frame.own(self._start(x)) for x in sources]
        with self._root:
            with self._forward:
                frame.graph.results = [frame.own(x) for x in (*results, *frame.written.values())]
            distinct = list(dict.fromkeys(starts))
            request = ops.Grad(tuple(map(frame.graph.params.index, distinct)))
            frame.request = trace.root.emit(request, [*frame.captures, *seeds], [frame.graph])
            values = list(frame.request.outputs)
            for state, value in zip(frame.written, values[len(results) :], strict=False):
                trace.root.write(state, value)
            found = dict(zip(distinct, values[len(frame.graph.results) :], strict=True))
            grads = [x._wrap(found[start]) for x, start in zip(sources, starts, strict=True)]
            writes = OutcomeTemplate(trace, None, (), None)
            survivors = Survivors(trace, len(writes.values), is_whole=True)
            graph, states = trace.finish([*writes.values, *survivors.values])
        executable = executable_for(graph, states, keep=True, turnover=trace.turnover)
        arrays = executable.run([array for array, _ in trace.extra_inputs])
        writes.make(arrays, CallValues(trace.outer.bound, [], [], {}))
        survivors.fill(arrays)
        return grads

    def _start(self, tensor: BaseTensor) -> Value:
        """What it held when the tape was opened."""
        trace = self._trace
        if tensor._state:
            return trace.root.read(tensor._state, tensor.name)
        is_bound = any(tensor is other for other in trace.outer.bound)
        if tensor._born_in(self.frame) or (tensor._view and not is_bound):
            raise unsupported("a tape's gradient by a view, or by a tensor made while it is open")
        trace.outer.type_of(tensor)
        return trace.outer.input_for(tensor)
