"""Calls Python functions as compiled graphs, tracing each once for as long as that is right."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, Value, located
from gradloom.frontends.common.compiled.attempt import Attempt, NotSpread
from gradloom.frontends.common.compiled.history import History, could_be_data
from gradloom.frontends.common.compiled.new_shapes import (
    Recompilations,
    may_be_due_to_symbols,
    refusal_for,
)
from gradloom.frontends.common.compiled.size_conditions import Mask, mask_of, with_mask
from gradloom.frontends.common.compiled.variant import Arguments, CallKey, PreparedCall, Variant
from gradloom.frontends.common.script.location import at_script, script_location
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.frontends.common.tracing.trace import Restart, Strategy, Trace
from gradloom.frontends.common.tracing.varying import Pinned
from gradloom.frontends.common.watching import guards, recompiles
from gradloom.runtime import State
from gradloom.runtime.devices import selected_device
from gradloom.runtime.execution.variants import Variants

_MISSES_BEFORE_A_NOTICE = 4


@dataclass(frozen=True)
class Dialect:
    """What differs between frontends."""

    wrap: Callable[[Value], Any]
    repeats_side_effects: Callable[[], bool]
    """Whether every call must do all that its Python does."""
    truncates: Callable[[], bool] = bool
    """Whether otherwise `/` between integers gives an integer. Older pickles lack this."""

    def share(self, array: Array) -> Any:
        tensor = self.wrap(Known(array))
        tensor._share(array)
        return tensor


class TraceCache:
    """The recent variants of the functions that belong to one owner, such as a cell."""

    def __init__(
        self,
        dialect: Dialect,
        name: str,
        *,
        short_lived: bool = False,
        history: History | None = None,
    ) -> None:
        """A `short_lived` owner may be replaced by its like, which then takes over its history."""
        self._dialect, self._name, self._short_lived = dialect, name, short_lived
        self.history, self._recurs = history or History(), history is not None
        self._variants = Variants[Variant]()
        self._misses = 0
        """How many calls in a row have been traced although one like them had been."""
        self._masks: list[Mask] = []
        """Where the arguments of some variant have symbols."""
        self._recompilations = Recompilations(name)
        self._pinned = 0
        """How many traces in a row have had, or would have had, all their symbols pinned."""
        self._forgotten, self._takes_turns = WeakSet[State](), False

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the owner has parameters of its own, which these graphs do not use.
        return TraceCache, (self._dialect, self._name)

    def prepare(
        self,
        function: Callable[..., Any],
        given: Any,
        purpose: Any = None,
        spread: Spread | None = None,
        *,
        runs: bool = True,
        free: Callable[[Arguments], FreeAxes] | None = None,
    ) -> PreparedCall:
        """`given` is (args, kwargs). `purpose` tells apart the functions of one owner.

        `free` says which axes get a symbol at once. A call that only wants the graph, and so never
        `runs`, gets no other.
        """
        device, python = selected_device(), self._dialect.repeats_side_effects()
        arguments = Arguments(given, self._dialect.share, device)
        key = CallKey(purpose, arguments.structure, arguments.types, device, spread, python)
        self.history.axes.calls += 1
        self.history.turnover.calls += 1
        keys = self._keys(key) if self._masks and runs else () if free and not runs else (key,)
        for wanted in keys:
            for variant in self._variants.find(shapes := _shapes(wanted)):
                # A trace that has pinned all its arguments' axes may still have a general graph.
                is_wanted = variant.key == wanted and (runs or not variant.graph.sizes)
                if is_wanted and (call := variant.serve(arguments)):
                    self._variants.use(shapes, variant)
                    self._misses = 0
                    return call
        self._explain(key, arguments)
        alike = self._alike(key, arguments)
        call = self._trace(function, arguments, key, alike, runs, free(arguments) if free else {})
        self._note_miss(call.variant, alike, arguments)
        if runs and not alike:
            self._note_new_shapes(key, arguments, call.variant)
        self._forget_other_networks(call.variant)
        mask = mask_of(shapes := _shapes(call.variant.key))
        if any(map(any, mask)) and mask not in self._masks:
            self._masks = sorted([*self._masks, mask], key=lambda mask: sum(map(sum, mask)))
        self._variants.use(shapes, call.variant)
        return call

    def _keys(self, key: CallKey) -> Iterator[CallKey]:
        """Those of the variants that may serve a call. The fewer symbols, the sooner."""
        yield key
        ranks = [len(type.shape) for type in key.types]
        for mask in self._masks:
            if list(map(len, mask)) == ranks:
                yield key._replace(types=with_mask(key.types, mask))

    def _alike(self, key: CallKey, arguments: Arguments) -> list[Variant]:
        """The variants that were for these shapes, or would have been if they could be reused."""
        kin = self._kin(key)
        found = {x for wanted in self._keys(key) for x in self._variants.find(_shapes(wanted))}
        alike = [
            variant
            for variant in kin
            if variant in found
            and not (variant.conditions and variant.conditions.is_for_other_sizes(arguments))
        ]
        return alike or [variant for variant in kin[:1] if variant.unguarded]

    def _kin(self, key: CallKey) -> list[Variant]:
        return [
            variant for variant in self._variants.recent() if variant.key.purpose == key.purpose
        ]

    def _trace(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        key: CallKey,
        alike: list[Variant],
        runs: bool,
        free: FreeAxes,
    ) -> PreparedCall:
        history, last = self.history, alike[0] if alike else None
        numbers_vary = self._learn(last, key, arguments) or self._recurs
        # Two traces for one key are usual, for training and for inference. More suggest that the
        # code reads tensors that keep changing, and then only a graph without them is reusable.
        unstable = self._recurs or len(alike) > 1 or bool(last and last.unguarded)
        stand_ins = runs and last is not None and not last.unguarded
        signature = key.purpose, tuple((type.dtype, type.rank) for type in key.types)
        spread, refusal = key.spread, history.axes.refusal
        generalizes = runs and not self._would_pin(key)
        while True:
            trace = Trace(self._name, history.strategy, python=key.python)
            trace.is_spread, trace.host_rules = spread is not None, history.host_rules
            trace.turnover, trace.truncates = history.turnover, self._dialect.truncates
            scalars = numbers_vary or (generalizes and history.axes.has_pinned)
            trace.lifter = history.lifter(signature, scalars=scalars, tensors=unstable)
            if not (refusal or spread) and (runs or free):
                trace.symbols.history, trace.symbols.generalizes = history.axes, generalizes
                trace.symbols.has_pins = bool(history.pinned)
            attempt = Attempt(
                trace, key, arguments, history, spread, stand_ins=stand_ins, free=free
            )
            try:
                call = attempt.run(function, self._dialect.wrap, runs=runs)
            except NotSpread:
                attempt.undo()
                spread = None
                continue
            except BaseException as error:
                cause = trace.restart or error
                if may_be_due_to_symbols(trace, cause):
                    attempt.undo()
                    refusal = refusal_for(cause)
                else:
                    # If numbers fail too, symbols were not to blame.
                    stand_ins = self._recover(attempt, cause, runs) and stand_ins
                    refusal = history.axes.refusal
                continue
            history.axes.refusal = refusal
            was_in_vain = (trace.symbols.sizes or self._pinned) and not call.variant.graph.sizes
            self._pinned = self._pinned + 1 if was_in_vain and call.variant.conditions else 0
            call.variant.keep = self._short_lived or unstable or numbers_vary
            return call

    def _would_pin(self, key: CallKey) -> bool:
        """Tracing with numbers is quicker. Symbols get another try, ever more rarely."""
        if self._pinned < 5 or self._pinned.bit_count() == 1:
            return False
        latest = self._variants.recent()[:1]
        return any(
            x.conditions and not _differ(x.key, key) and x.conditions.guards.hold() for x in latest
        )

    def _learn(self, last: Variant | None, key: CallKey, arguments: Arguments) -> bool:
        """Note what has changed since the last trace. Says whether numbers in it may differ."""
        if last is None or last.conditions is None or _differ(last.key, key):
            return last is not None and (last.conditions is None or self._misses > 0)
        broken = last.conditions.guards.broken()
        places = last.conditions.formulas.differing(arguments.numbers)
        self.history.learn(broken)
        self.history.varying.update(places)
        return bool(places) or any(map(could_be_data, broken)) or self._misses > 1

    def _recover(self, attempt: Attempt, error: BaseException, runs: bool) -> bool:
        """Ready another attempt, or raise. Says whether that one may still use stand-ins."""
        history = self.history
        if not isinstance(error, Restart) and not (
            attempt.sources and isinstance(error, Exception)
        ):
            if not runs or not isinstance(error, Exception | SystemExit):
                attempt.undo()
            elif call := attempt.after_error():
                call.run()
            raise error
        attempt.undo()
        if isinstance(error, Pinned):
            history.pinned |= error.sources
            return bool(error.sources)
        if not isinstance(error, Restart):
            history.pinned |= attempt.sources
        elif attempt.sources and error.strategy is Strategy.STEPWISE:
            return False
        else:
            history.strategy = error.strategy
            if error.strategy is Strategy.STEPWISE:
                _tell_of_retracing(error.reason)
        return True

    def _note_miss(self, new: Variant, alike: list[Variant], arguments: Arguments) -> None:
        last = alike[0] if alike else None
        self._misses = self._misses + 1 if last else 0
        if last and last.unguarded:
            self._variants.discard(last)
            self._recompilations.note_single_call(last, self.history.axes.refusal)
            if new.unguarded and self.history.strategy is not Strategy.STEPWISE:
                _tell_of_retracing(new.unguarded)
        elif last and last.conditions and self._misses == _MISSES_BEFORE_A_NOTICE:
            broken = last.conditions.guards.broken()
            what = guards.subject(broken[0]) if broken else "an argument that is no tensor"
            place = broken[0].place if broken else None
            _tell_of_retracing(located(place or script_location(), f"{what} keeps changing"))

    def _note_new_shapes(self, key: CallKey, arguments: Arguments, new: Variant) -> None:
        fixed = key.spread and at_script("the automatic parallel modes need fixed shapes")
        self._recompilations.note_new_shapes(
            lambda: fixed or self.history.axes.refusal or self._objection(key, arguments),
            compiles=not (new.graph.sizes and self.history.axes.has_pinned),
        )

    def _objection(self, key: CallKey, arguments: Arguments) -> str | None:
        """That of the latest variant with symbols to these shapes."""
        kin = (x.conditions for x in self._kin(key) if not _differ(x.key, key))
        return next((x.objection_to_sizes(arguments) for x in kin if x and x.sizing), None)

    def _forget_other_networks(self, new: Variant) -> None:
        """A function that outlives the networks that it is used on is not to keep them alive.

        If one that was forgotten comes back, they are used in turn, and all are kept from then on.
        """
        states = set(new.states)
        self._takes_turns |= not self._forgotten.isdisjoint(states)
        for variant in () if self._takes_turns else self._variants.recent():
            foreign = set(variant.states) - states
            if 2 * _bytes_of(foreign) > _bytes_of(variant.states):
                variant.hand_over()
                self.history.turnover.forget()
                self._forgotten.update(foreign)
                self._variants.discard(variant)

    def _explain(self, key: CallKey, arguments: Arguments) -> None:
        if kin := self._kin(key):
            recompiles.explain(self._name, lambda: self._reason(kin, key, arguments))
        elif self._recurs:
            recompiles.explain(self._name, lambda: "it is a new function object")

    def _reason(self, kin: list[Variant], key: CallKey, arguments: Arguments) -> str:
        for variant in self._alike(key, arguments):
            if not _differ(variant.key, key):
                return _why_not(variant, key._replace(types=variant.key.types), arguments)
        reason = self._objection(key, arguments) or _why_not(kin[0], key, arguments)
        refusal = self.history.axes.refusal
        return f"{reason}, and it gets no symbols, because {refusal}" if refusal else reason


def _shapes(key: CallKey) -> tuple[Any, ...]:
    return tuple([type.shape for type in key.types])


def _differ(first: CallKey, second: CallKey) -> bool:
    """In more than extents."""

    def outline(key: CallKey) -> CallKey:
        kinds: Any = [(type.dtype, type.rank) for type in key.types]
        return key._replace(types=kinds)

    return outline(first) != outline(second)


def _bytes_of(states: Iterable[State]) -> int:
    return sum(state.type.nbytes for state in states)


def _why_not(variant: Variant, key: CallKey, arguments: Arguments) -> str:
    old, conditions = variant.key, variant.conditions
    if old.arguments != key.arguments:
        shown = (trees.outline(x.arguments[0]) for x in (old, key))
        return "its arguments changed from {} to {}".format(*shown)
    if old.device != key.device:
        return recompiles.changed("the device", old.device, key.device)
    if (old.spread, old.python) != (key.spread, key.python):
        return "the mode or the settings for sharding changed"
    if reason := recompiles.changed_types(old.types, key.types):
        return reason
    if conditions is None:
        return str(variant.unguarded)
    if broken := conditions.guards.broken():
        return guards.describe(broken)
    if places := conditions.formulas.differing(arguments.numbers):
        return f"a number among its arguments changed to {arguments.numbers[places[0]]}"
    return "a number or a tensor that varies takes the code another way"


def _tell_of_retracing(reason: str) -> None:
    notice(f"{reason}, so the code around it is traced again on every call, which is slower")
