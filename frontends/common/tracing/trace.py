"""Records the ops that Python code applies, as a graph.

A value is either `Known`, so that its contents can be had at any time, or belongs to one frame of a
trace. A frame builds one region, and passes in the outer values that it comes to use.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, Token
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import (
    Array,
    Builder,
    DType,
    Graph,
    Location,
    Node,
    Op,
    Placement,
    TensorType,
    Value,
    build_region,
)
from gradloom.compiler.ir.builder import checked_types
from gradloom.compiler.ir.dims import Sizes
from gradloom.frontends.common.script.location import at_script, script_location
from gradloom.frontends.common.tracing.eager.recorder import (
    escaped,
    evaluated,
    present_value,
    this_thread,
)
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.merges import Merges
from gradloom.frontends.common.tracing.outer_tensors import OuterTensors
from gradloom.frontends.common.tracing.provisional import Turnover
from gradloom.frontends.common.tracing.symbols import TraceSymbols, symbols_of
from gradloom.frontends.common.watching.observer import Observer
from gradloom.runtime import State
from gradloom.runtime.state.device_array import Stored

_LARGEST_FOLDED = 1024
"""Elements. While tracing, a larger result than this and its operands is left to the device."""

_frame: ContextVar[Frame | None] = ContextVar("frame", default=None)
current_frame = _frame.get


class Strategy(Enum):
    """How a trace treats `if` and `while` on tensors. Each is tried if the one before gives up."""

    PLAIN = auto()
    """Expects none, so the code runs as it is."""
    REGIONS = auto()
    """Rewrites the code, so that they become ops with regions."""
    STEPWISE = auto()
    """Computes each condition and follows it. The graph is then good for one call only."""


class Restart(BaseException):
    """Abandons a trace. It is no Exception, so that the traced code does not catch it."""

    def __init__(self, strategy: Strategy, reason: str, *, is_located: bool = False) -> None:
        self.strategy, self.reason = strategy, reason if is_located else at_script(reason)
        if frame := current_frame():
            frame.trace.restart = frame.trace.restart or self  # In case of a bare `except`.


def give_up_regions(reason: str) -> NoReturn:
    raise Restart(Strategy.STEPWISE, reason)


class CallValues(NamedTuple):
    """What one call brings: its arguments' leaves, then the variables that are known to vary."""

    tensors: list[Any]
    numbers: list[Any]
    containers: list[Any]
    sizes: Sizes


Fetch = Callable[[CallValues], Stored]


class Trace:
    """One run of a function on symbolic values."""

    def __init__(
        self, name: str, strategy: Strategy = Strategy.PLAIN, *, python: bool = False
    ) -> None:
        self.strategy = strategy
        self.python = python
        """Whether a call must do all that its Python does. In graph mode, effects happen once."""
        self.truncates: Callable[[], bool] = lambda: False
        """Whether, in graph mode, `/` between integers gives an integer."""
        self.observer = Observer(self.note_effect)
        self.outer = OuterTensors(self)
        self.symbols = TraceSymbols()
        self.host_rules: dict[Hashable, Any] = {}
        """The gradient rules that run as Python. Later traces share them, to give equal graphs."""
        self.rules_met = 0
        self.turnover = Turnover()
        """That of the function, which later traces share too."""
        self.lifter: Callable[[Known, Location | None], bool] = lambda known, place: False
        """Whether a constant is to be an input, because it differs from trace to trace."""
        self.extra_inputs: list[tuple[Array, Fetch]] = []
        """Those after the arguments: each one's array now, and how a later call gets its own."""
        self.scope = ""
        """The path of the cell that is running."""
        self.location: Location | None = None
        """Where the script built what is being traced, if that is not where it is now."""
        self.on_host = False
        """Whether what is being traced is to stay off the GPU."""
        self.precision: DType | None = None
        """The 16-bit type in which the script wants the products that are being traced."""
        self.single_use: str | None = None
        """Why the graph holds for this call's data only, if it does."""
        self.effect: str | None = None
        """What the code does that running the graph again would not."""
        self.is_tentative = strategy is Strategy.REGIONS
        """Whether the trace may yet be given up, so that nothing lasting may happen in it."""
        self.is_final = False
        """Whether something has happened that cannot be taken back, so that it must go on."""
        self.restart: Restart | None = None
        self.newborn: dict[int, Any] = {}
        """The cells and the state that the code itself made, by id."""
        self.tensors: list[weakref.ref[Any]] = []
        """Those that it made."""
        self.computed: dict[Value, Array] | None = None
        """What reads have computed of those tensors' values. None before the first read."""
        self.merges = Merges()
        self.gradients: list[Value] = []
        self.owner: dict[Value, Frame] = {}
        self.origin: dict[Value, Value] = {}
        """For a region's parameter or an input, the value that it stands for."""
        self.states: dict[State, Value] = {}
        self.replaying = False
        self.no_grad = 0
        """How many blocks are open whose tensors pass no gradient on."""
        self.hooks: set[Node] = set()
        """The nodes of the hooks that the code has given to its tensors."""
        self.is_spread = False
        """Whether the graph is to be partitioned, so that strategies matter."""
        self.root = Frame(self, name)

    @property
    def moment(self) -> int:
        """How many values have been traced, which `owner` lists in order."""
        return len(self.owner)

    def note_effect(self, what: str) -> None:
        """Call this before doing something that cannot be undone, and that no graph repeats."""
        if self.python:
            reason = f"the code {what}"
            if self.is_tentative:
                give_up_regions(reason)
            self.effect, self.is_final = self.effect or at_script(reason), True
            self.observer.stop()

    def add_input(
        self, known: Known, name: str, fetch: Fetch, type: TensorType | None = None
    ) -> Value:
        """The type may have symbols."""
        self.extra_inputs.append((known.array, fetch))
        return self.root.parameter(type or known.type, name, known)

    def can_return(self, value: Value) -> bool:
        """False for a value inside a region that cannot be given another result."""
        frame = self.owner.get(value, self.root)
        while frame.parent and frame.request:
            frame = frame.parent
        return frame is self.root

    def source(self, value: Value) -> Value:
        """The outermost value that this one is passed in from."""
        while value in self.origin and self.owner[value] is not self.root:
            value = self.origin[value]
        return value

    def finish(self, results: Sequence[Value]) -> tuple[Graph, list[State]]:
        root = self.root
        root.graph.results = [root.own(value) for value in results]
        root.graph.updates = {
            self.states[state]: root.own(value) for state, value in root.written.items()
        }
        return root.graph, list(self.states)


class Frame(Builder):
    def __init__(
        self, trace: Trace, name: str, parent: Frame | None = None, *, conditional: bool = False
    ) -> None:
        super().__init__(Graph(name))
        self.trace, self.parent = trace, parent
        self.conditional: bool = conditional or bool(parent and parent.conditional)
        """Whether this is, or is inside, a branch or a loop body."""
        self.request: Node | None = None
        """The gradient request or `recompute` that holds this region, once it is complete."""
        self.differentiates = False
        """Whether it is the region of a gradient request."""
        self._assigned: dict[tuple[Value, Frame], Value] = {}
        self._exports: dict[Value, Value] = {}
        self.captures: dict[Value, Value] = {}
        self.bound: dict[State, Value] = {}
        """The parameters that stand for state when the region starts."""
        self.written: dict[State, Value] = {}
        self.measured: dict[State, Value] = {}
        """The parameters of a gradient request whose gradients are to be stored in that state."""
        self._constants: dict[Value, Value] = {}
        self._overwritten: list[tuple[State, Value]] = []
        self._calls: dict[Hashable, slice] = {}
        self._frame_tokens: list[Token[Frame | None]] = []

    def __enter__(self) -> Self:
        self._frame_tokens.append(_frame.set(self))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        _frame.reset(self._frame_tokens.pop())

    @property
    def is_differentiated(self) -> bool:
        """Whether this is, or is inside, the region of a gradient request."""
        return self.differentiates or bool(self.parent and self.parent.is_differentiated)

    def child(self, name: str, *, conditional: bool = False) -> Frame:
        return Frame(self.trace, name, self, conditional=conditional)

    def locate(self) -> Location | None:
        built, scope = self.trace.location, self.trace.scope
        return Location(built.file, built.line, scope) if built else script_location(scope)

    def place(self) -> Placement:
        return Placement.HOST if self.trace.on_host else Placement.DEVICE

    def emit(self, op: Op, inputs: Sequence[Value], regions: Sequence[Graph] = ()) -> Node:
        if isinstance(op, ops.Constant):
            return evaluated(op, ())
        if isinstance(op, ops.Check) and self.trace.replaying:
            return Node(op, (), ())
        if self.trace.precision and isinstance(op, ops.Product):
            op = replace(op, precision=self.trace.precision)
        pure = not (regions or op.effectful or op.needs_runtime)
        symbols = self.trace.symbols
        if pure and symbols.sizes and self._depends_on_sizes_alone(op, inputs):
            node = self._append(op, [self.own(value) for value in inputs])
            symbols.derived.update(node.outputs)
            return node
        if pure and all(isinstance(value, Known) for value in inputs):
            limit = max([_LARGEST_FOLDED, *(value.type.size for value in inputs)])
            if all(type.size <= limit for type in checked_types(op, inputs, (), self.locate())):
                return evaluated(op, inputs, self.locate())
        return self._append(op, [self.own(value) for value in inputs], regions)

    def _depends_on_sizes_alone(self, op: Op, inputs: Sequence[Value]) -> bool:
        unknown = [value for value in inputs if not isinstance(value, Known)]
        return self.trace.symbols.derived.issuperset(unknown) and bool(unknown or symbols_of(op))

    def _append(self, op: Op, inputs: Sequence[Value], regions: Sequence[Graph] = ()) -> Node:
        node = super().emit(op, inputs, regions)
        for output in node.outputs:
            self.trace.owner[output] = self
        return node

    def parameter(self, type: TensorType, name: str | None, origin: Value | None = None) -> Value:
        param = self.graph.add_param(type, name)
        self.trace.owner[param] = self
        if origin:
            self.trace.origin[param] = origin
        return param

    def own(self, value: Value) -> Value:
        """The value as this frame's graph can name it."""
        owner = self.trace.owner.get(value)
        if owner is self:
            return value
        if owner and owner.request:
            return self.own(owner._export(value))
        if isinstance(value, Known):
            if value not in self._constants:
                self._constants[value] = self._embed(value)
            return self._constants[value]
        if self.parent is None:
            if value in self.trace.owner and self.trace.strategy is Strategy.REGIONS:
                give_up_regions("a tensor leaves a branch or loop through a Python object")
            raise escaped()
        outer = self.parent.own(value)
        if outer not in self.captures:
            self.captures[outer] = self.parameter(outer.type, outer.name, outer)
        return self.captures[outer]

    def _export(self, value: Value) -> Value:
        """Make a value that Python kept from a gradient's forward pass a result of the request."""
        assert self.request and self.parent
        if value not in self._exports:
            result = self._exports[value] = Value(value.type, value.name, self.request)
            self.request.outputs.insert(len(self.graph.results), result)
            self.graph.results.append(value)
            self.trace.owner[result] = self.parent
        return self._exports[value]

    def _embed(self, known: Known) -> Value:
        array = np.array(known.array, order="C")
        if not self.trace.lifter(known, self.locate()):
            return self._append(ops.Constant(array), ()).output
        if array.size > 1 and not any(known.array.strides):
            # A fill stays one, for passes to see, and only its number may become an input.
            number = self.own(Known(np.array(array.flat[0])))
            return self._append(ops.Broadcast(array.shape), [number]).output
        return self.own(self.trace.add_input(Known(array), "captured", lambda _: array))

    def read(self, state: State, name: str | None = None) -> Value:
        if value := self.written.get(state) or self.bound.get(state):
            return value
        if self.parent:
            return self.parent.read(state, name)
        if state not in self.trace.states:
            param = self.trace.states[state] = self.parameter(state.type, name)
            self.graph.state.add(param)
        return self.trace.states[state]

    def has_written(self, state: State) -> bool:
        return state in self.written or bool(self.parent and self.parent.has_written(state))

    def read_for_use(self, state: State, name: str | None = None) -> Value:
        """An assignment is not differentiated: later uses send their gradient to the state."""
        value, frame = self.read(state, name), self
        writer: Frame | None = None
        while frame.parent and not frame.differentiates:
            writer = writer or (frame if state in frame.written else None)
            frame = frame.parent
        is_assigned = frame.differentiates and (writer or state in frame.written)
        if not is_assigned or not value.dtype.is_inexact:
            return value
        if (value, self) not in frame._assigned:
            start = frame.bound.get(state) or (frame.parent and frame.parent.read_for_use(state))
            assert start
            frame._assigned[value, self] = with_gradient_of(start, value)
        return frame._assigned[value, self]

    def write(self, state: State, value: Value, name: str | None = None) -> None:
        self._overwritten.append((state, self.read(state, name)))
        self.written[state] = value

    @contextmanager
    def writing_only_if(self, condition: Value) -> Iterator[None]:
        """Like a branch around the block's writes, but its selects fuse into their kernels."""
        start = len(self._overwritten)
        yield
        for state, old in self._before(slice(start, None)).items():
            self.write(state, ops.select(condition, self.read(state), old))

    def _before(self, writes: slice) -> dict[State, Value]:
        return dict(reversed(self._overwritten[writes]))

    @contextmanager
    def calling(self, call: Hashable, shares: Callable[[], bool]) -> Iterator[None]:
        """Let a call under a gradient share the forward pass of an equal call outside it.

        The repeat starts from the state that the first call found, and its writes are dropped. So
        statistics and random counters advance once, and CSE merges the two.
        """
        may_repeat = self.differentiates and not (self.conditional or self.trace.replaying)
        first = self.parent if may_repeat else None
        if first is None or call not in first._calls or not shares():
            start = len(self._overwritten)
            yield
            self._calls[call] = slice(start, len(self._overwritten))
            return
        written = self.written
        self.written, self.trace.replaying = written | first._before(first._calls[call]), True
        try:
            yield
        finally:
            self.written, self.trace.replaying = written, False


def with_gradient_of(source: Value, value: Value) -> Value:
    """`value`, whose gradient goes to `source`."""
    forward = build_region("forward", [source, value], lambda params: params[1:])
    backward = build_region(
        "backward", [value] * 4, lambda params: [params[3], ops.full(value.type, 0)]
    )
    return ops.CustomGradient().emit(source, value, regions=[forward, backward])[0]


def read_state(state: State, name: str | None = None) -> Value:
    frame = current_frame()
    return frame.read_for_use(state, name) if frame else present_value(state)


def write_state(state: State, value: Value, name: str | None = None) -> None:
    if frame := current_frame():
        frame.write(state, value, name)
    elif isinstance(value, Known):
        state.write(value.array)
    else:
        raise escaped()


@contextmanager
def on_host(wanted: bool = True) -> Iterator[None]:
    """Place the block's ops, and their gradients, on the host."""
    frame = current_frame()
    if not frame or not wanted or frame.trace.on_host:
        yield
        return
    frame.trace.on_host = True
    try:
        yield
    finally:
        frame.trace.on_host = False


@contextmanager
def with_precision(trace: Trace, dtype: DType) -> Iterator[None]:
    """Let the block's products round to a 16-bit type. Any other type makes them exact again."""
    outer, trace.precision = trace.precision, dtype if dtype.is_narrow_float else None
    try:
        yield
    finally:
        trace.precision = outer


def building() -> Builder:
    """The builder to enter before applying ops: that of the trace, or the one for eager ops."""
    return current_frame() or this_thread.recorder


@contextmanager
def eagerly() -> Iterator[None]:
    """Step out of the running trace, if there is one."""
    frame, token = current_frame(), _frame.set(None)
    try:
        with frame.trace.observer.paused() if frame else nullcontext():
            yield
    finally:
        _frame.reset(token)
