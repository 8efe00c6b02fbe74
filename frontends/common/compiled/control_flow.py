"""What rewritten code calls in place of `if`, `while`, `and`, `or` and `not`.

A condition that is known takes Python's own course. For a symbolic one the code runs both branches,
or the loop's body, inside frames, and the variables that they assign become a region op's results.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import DType, Graph, TensorType, Value
from gradloom.frontends.common.arrays.basics.numeric import as_value, promoted_type
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_plain_tensor, is_tensor
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.merges import FRESH, Choice
from gradloom.frontends.common.tracing.trace import Frame, Strategy, current_frame, give_up_regions
from gradloom.runtime import State

RETURNED, RESULT = "_gl_returned", "_gl_result"
_TRUTH = "_gl_truth"
_MOST_LOOP_TRACES = 6


class _Unset:
    """The value of a variable that a path through the code has not assigned."""


UNSET = _Unset()
Variables = Mapping[str, Any]
_Pairing = tuple[list[tuple[Any, Any]], trees.Structure]


def _is_symbolic(item: Any) -> bool:
    return isinstance(item, BaseTensor) and not isinstance(item._read(), Known)


def _depends_on_data(item: Any) -> bool:
    """A condition on extents alone is followed, as it is when they are numbers."""
    return _is_symbolic(item) and item._read() not in tracing_frame().trace.symbols.derived


def _flag(item: Any) -> Value:
    if not isinstance(item, BaseTensor):
        return Known(np.array(bool(item)))
    if item._type.size != 1:
        raise bad_value(f"a condition needs exactly one element, but this one is {item._type}")
    return ops.cast(ops.reshape(item._read(), ()), DType.BOOL)


def _is_dynamic(item: Any) -> bool:
    return isinstance(item, BaseTensor | int | float)


def _common_type(first: Any, second: Any) -> TensorType:
    shapes = [x._type.shape if isinstance(x, BaseTensor) else () for x in (first, second)]
    if shapes[0] != shapes[1]:
        give_up_regions("a variable's shape depends on a tensor condition")
    operands = [x._read() if isinstance(x, BaseTensor) else x for x in (first, second)]
    return TensorType(promoted_type(*operands), shapes.pop())


def _as(item: Any, type: TensorType) -> Value:
    if item is UNSET:
        return ops.full(type, 0)
    return as_value(item._read() if isinstance(item, BaseTensor) else item, type.dtype)


def _paired(first: Any, second: Any) -> _Pairing:
    """The matching leaves of a variable's values on two paths, and the structure they share."""
    (a, structure), (b, other) = (trees.flatten(x, _is_dynamic) for x in (first, second))
    if first is UNSET:
        return [(UNSET, leaf) for leaf in b], other
    if second is UNSET:
        return [(leaf, UNSET) for leaf in a], structure
    if structure != other:
        give_up_regions("a variable holds different kinds of thing, depending on a tensor")
    return list(zip(a, b, strict=True)), structure


def _agree(first: Any, second: Any) -> bool:
    numbers = not isinstance(first, BaseTensor) and first.__class__ is second.__class__
    return first is second or (numbers and first == second)


def _changes_kind(first: Any, second: Any) -> bool:
    if first is UNSET or second is UNSET or _agree(first, second):
        return False
    return not (is_tensor(first) and is_tensor(second)) or first._type.dtype != second._type.dtype


def _slot(first: Any, second: Any) -> TensorType | None:
    """The type that carries a leaf out of a region, or None if the leaf needs no carrying."""
    given = [x for x in (first, second) if x is not UNSET]
    if _agree(given[0], given[-1]) and not (len(given) == 1 and _is_symbolic(given[0])):
        return None
    return _common_type(given[0], given[-1])


class _Construct:
    """What branches and loops share: the frame that is open, and the variables at its start."""

    def __init__(self, names: Sequence[str]) -> None:
        self.symbolic = False
        self._names = names
        self._open: Frame | None = None
        self._variables: Variables = {}
        self._roots: Any = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._variables = {}
        if self._open:
            trace = self._open.trace
            self._open.__exit__()
            trace.observer.pop(self._watcher)
            # The path may be one that this call would not take.
            is_ours = isinstance(error, GradloomError) and not trace.python
            if isinstance(error, Exception | SystemExit) and not is_ours:
                give_up_regions(f"a path under a tensor condition raises {type(error).__name__}")

    def _begin(self, condition: BaseTensor, variables: Variables) -> None:
        self.symbolic, self._wrap, self._outer = True, condition._wrap, tracing_frame()
        self._condition, self._start = _flag(condition), self._values(variables)
        self._variables = dict(variables)
        self._has_python_types = condition._has_python_types

    def _pairs(self, name: str, first: Any, second: Any) -> _Pairing:
        """A region gives tensors of one type, where Python gives whatever the path has made."""
        pairs, structure = _paired(first, second)
        if name == RESULT or not name.startswith("_gl_"):
            changes = any(_changes_kind(*pair) for pair in pairs)
            if changes and self._outer.trace.python and self._has_python_types():
                give_up_regions("a tensor condition decides a Python number or a tensor's type")
        return pairs, structure

    def _merged(self, value: Value, tag: Value | int | None, *sources: Any) -> Any:
        tensor, trace = self._wrap(value), self._outer.trace
        if trace.python:
            trace.merges.add(tensor, Choice(tag, list(filter(is_plain_tensor, sources))))
        return tensor

    def _tag(self, item: Any) -> Value | int | None:
        outer = self._outer
        if not (outer.trace.python and is_plain_tensor(item)):
            return FRESH
        return outer.trace.merges.tag(item, lambda tensor: not tensor._born_in(outer))

    def _values(self, variables: Variables) -> list[Any]:
        return [variables.get(name, UNSET) for name in self._names]

    def _enter(self, name: str) -> Frame:
        self._open = self._outer.child(name, conditional=True).__enter__()
        self._watcher = self._open.trace.observer.push(self._variables, self._roots)
        return self._open

    def _leave(self) -> Frame:
        frame, self._open = self._open, None
        assert frame
        frame.__exit__()
        frame.trace.observer.pop(self._watcher)
        if self._watcher.has_seen_a_change():
            give_up_regions("a Python object changes under a tensor condition")
        return frame


def _snapshot(tree: Any) -> Any:
    """Parameters as the values that they have in the open frame."""

    def read(leaf: BaseTensor) -> Any:
        written = leaf._state in tracing_frame().written
        return leaf._wrap(leaf._read()) if written else leaf

    leaves, structure = trees.flatten(tree, lambda x: isinstance(x, BaseTensor))
    changed = [read(leaf) for leaf in leaves]
    same = all(a is b for a, b in zip(leaves, changed, strict=True))
    return tree if same else trees.unflatten(structure, changed)


class TracedBranch(_Construct):
    def __init__(self, names: Sequence[str], saved: Sequence[str] = ()) -> None:
        """`names` are merged at the end. `saved` are put back before the second branch."""
        super().__init__(names)
        self._saved = saved

    def first(self, condition: Any, variables: Variables) -> bool:
        """Whether to run the first branch."""
        if not _depends_on_data(condition):
            self._taken = bool(condition)
            return self._taken
        self._begin(condition, variables)
        self._before = [variables.get(name, UNSET) for name in self._saved]
        self._enter("then")
        return True

    def switch(self, variables: Variables) -> list[Any]:
        """End the first branch, and give the variables back their values from before it."""
        self._first_values = self._live(variables)
        self._first_frame = self._leave()
        self._enter("otherwise")
        return self._before

    def second(self) -> bool:
        return self.symbolic or not self._taken

    def _live(self, variables: Variables) -> list[Any]:
        if variables.get(RETURNED) is True:
            variables = {name: variables[name] for name in variables if name.startswith("_gl_")}
        return [_snapshot(value) for value in self._values(variables)]

    def merge(self, variables: Variables) -> list[Any]:
        second_values = self._live(variables)
        frames = self._first_frame, self._leave()
        merged = [
            self._pairs(name, a, b) if a is not b else None
            for name, a, b in zip(self._names, self._first_values, second_values, strict=True)
        ]
        pairs = [pair for entry in merged if entry for pair in entry[0]]
        slots = [_slot(*pair) for pair in pairs]
        carried = [(pair, slot) for pair, slot in zip(pairs, slots, strict=True) if slot]
        tags = [(self._tag(first), self._tag(second)) for (first, second), _ in carried]
        decided = [x for x in tags if None not in x and x != (FRESH, FRESH)]
        states = list(frames[0].written | frames[1].written)
        for side, frame in enumerate(frames):
            with frame:
                values = [as_value(tag[side], DType.I32) for tag in decided]
                values += [_as(pair[side], slot) for pair, slot in carried]
                frame.graph.results = [frame.own(x) for x in (*values, *map(frame.read, states))]
        results = iter(self._emit(frames))
        chosen = [next(results) if x in decided else None if None in x else FRESH for x in tags]
        tensors = (
            self._merged(next(results), tag, *pair)
            for tag, (pair, _) in zip(chosen, carried, strict=True)
        )
        leaves = iter(
            [
                next(tensors) if slot else second if first is UNSET else first
                for (first, second), slot in zip(pairs, slots, strict=True)
            ]
        )
        for state, value in zip(states, results, strict=True):
            self._outer.write(state, value)
        return [
            trees.unflatten(entry[1], [next(leaves) for _ in entry[0]]) if entry else same
            for entry, same in zip(merged, second_values, strict=True)
        ]

    def _emit(self, frames: Sequence[Frame]) -> list[Value]:
        operands = list(frames[0].captures | frames[1].captures)
        for frame in frames:
            frame.graph.params = [frame.own(value) for value in operands]
        return ops.If().emit(self._condition, *operands, regions=[f.graph for f in frames])


class TracedLoop(_Construct):
    """Iterations run in Python until a test is symbolic. The rest become one op.

    Which variables and state the loop carries shows only after its body has run, so the body is
    traced until that stops growing. The test's result is carried too, and ends each iteration.
    """

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.variables: list[Any] = []
        self._slots: dict[tuple[int, int], TensorType] = {}
        self._states: list[State] = []
        self._attempts = 0

    def proceeds(self, condition: Any, variables: Variables) -> bool:
        if not self.symbolic:
            if not _depends_on_data(condition):
                return bool(condition)
            self._begin(condition, variables)
            self._shapes = list(self._start)
        else:
            again, ends = _flag(condition), [_snapshot(x) for x in self._values(variables)]
            body = self._leave()
            if not self._widen(ends, body):
                self._emit(body, again, ends)
                return False
        self._open_body()
        return True

    def _open_body(self) -> None:
        self._attempts += 1
        if self._attempts > _MOST_LOOP_TRACES:
            give_up_regions("the types of a loop's variables do not settle")
        body = self._enter("body")
        body.parameter(ops.FLAG, "again")
        self.variables = self._filled([body.parameter(x, None) for x in self._slots.values()])
        body.bound = {state: body.parameter(state.type, None) for state in self._states}

    def _filled(self, values: Sequence[Value], ends: Sequence[Any] = ()) -> list[Any]:
        """The variables, with these values for their carried leaves. `ends` are the body's."""
        flat = [trees.flatten(shape, _is_dynamic) for shape in self._shapes]
        for (variable, leaf), value in zip(self._slots, values, strict=True):
            start = flat[variable][0][leaf]
            last = trees.flatten(ends[variable], _is_dynamic)[0][leaf : leaf + 1] if ends else []
            tag = self._tag_after(start, *last) if last else None
            flat[variable][0][leaf] = self._merged(value, tag, start, *last)
        carried = {variable for variable, _ in self._slots}
        return [
            trees.unflatten(structure, leaves) if number in carried else self._shapes[number]
            for number, (leaves, structure) in enumerate(flat)
        ]

    def _tag_after(self, start: Any, end: Any) -> Value | int | None:
        """A variable stays what it was only if the body never runs."""
        before = self._tag(start)
        if before is None or self._tag(end) != FRESH:
            return None
        if before == FRESH:
            return FRESH
        return ops.select(self._condition, FRESH, as_value(before, DType.I32))

    def _widen(self, ends: Sequence[Any], body: Frame) -> bool:
        """Take in what this run of the body changed. Says whether any of that is new."""
        before = dict(self._slots), list(self._states)
        for variable, (start, end) in enumerate(zip(self.variables, ends, strict=True)):
            if start is UNSET:
                self._shapes[variable] = end
            pairs = self._pairs(self._names[variable], start, end)[0] if start is not end else ()
            for leaf, pair in enumerate(pairs):
                if slot := _slot(*pair):
                    self._slots[variable, leaf] = slot
        self._states = list(dict.fromkeys([*self._states, *body.written]))
        return before != (self._slots, self._states)

    def _carried(self, values: Sequence[Any], frame: Frame) -> list[Value]:
        leaves = [trees.flatten(value, _is_dynamic)[0] for value in values]
        return [
            *(_as(leaves[v][n] if leaves[v] else UNSET, x) for (v, n), x in self._slots.items()),
            *map(frame.read, self._states),
        ]

    def _emit(self, body: Frame, again: Value, ends: Sequence[Any]) -> None:
        with body:
            body.graph.results = [body.own(x) for x in (again, *self._carried(ends, body))]
        test = Graph("test", [param.clone() for param in body.graph.params])
        test.results = test.params[:1]
        starts = [self._condition, *self._carried(self._start, self._outer)]
        _, *finals = ops.While(len(starts)).emit(
            *starts, *body.captures, regions=[test, body.graph]
        )
        self.variables = self._filled(finals[: len(self._slots)], ends)
        for state, value in zip(self._states, finals[len(self._slots) :], strict=True):
            self._outer.write(state, value)


def choose(
    condition: Any, first: Callable[[], Any], second: Callable[[], Any], name: str = "value"
) -> Any:
    with TracedBranch([name]) as branch:
        branch._roots = first, second
        value = first() if branch.first(condition, {}) else second()
        if branch.symbolic:
            branch.switch({name: value})
            (value,) = branch.merge({name: second()})
    return value


def while_loop(test: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """`while test(state): state = body(state)`, for loops whose source is not the script's."""
    frame = current_frame()
    if not (frame and frame.trace.strategy is Strategy.REGIONS):
        while test(state):
            state = body(state)
        return state
    with TracedLoop(["state"]) as loop:
        loop._roots = test, body
        while loop.proceeds(test(state), {"state": state}):
            state = body(loop.variables[0] if loop.symbolic else state)
    return loop.variables[0] if loop.symbolic else state


def _alike(item: Any) -> Any:
    """Truth values of shapes () and (1,) are mixed freely, but a branch needs one type."""
    single = isinstance(item, BaseTensor) and item._type.size == 1
    return item._wrap(_flag(item)) if single and item._type.dtype is DType.BOOL else item


def both(first: Any, second: Callable[[], Any]) -> Any:
    if not _depends_on_data(first):
        return first and second()
    return choose(first, lambda: _alike(second()), lambda: _alike(first), _TRUTH)


def either(first: Any, second: Callable[[], Any]) -> Any:
    if not _depends_on_data(first):
        return first or second()
    return choose(first, lambda: _alike(first), lambda: _alike(second()), _TRUTH)


def negate(item: Any) -> Any:
    return item._wrap(~_flag(item)) if _depends_on_data(item) else not item


def none_of(*flags: Any) -> Any:
    """Whether no `break`, `continue` or `return` has happened."""
    symbolic = [flag for flag in flags if _is_symbolic(flag)]
    if any(flag for flag in flags if not _is_symbolic(flag)):
        return False
    if not symbolic:
        return True
    happened = _flag(symbolic[0])
    for flag in symbolic[1:]:
        happened = happened | _flag(flag)
    return symbolic[0]._wrap(~happened)


def refuse_under_condition(what: str) -> None:
    """For a change to a Python object, which both sides of a symbolic branch would make."""
    frame = current_frame()
    if frame and frame.conditional:
        give_up_regions(f"{what} under a tensor condition")


def by_name(item: Any) -> Any:
    """In graph mode `row[0] = 1` changes the variable alone, and `grid[0][0] = 1` the grid."""
    frame = current_frame()
    if frame and not frame.trace.python and isinstance(item, BaseTensor) and item._born_in(frame):
        item._view = None
    return item
