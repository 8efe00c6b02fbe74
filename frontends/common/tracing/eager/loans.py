"""A parameter's value at one moment, which is copied only if the parameter changes too soon."""

import numpy as np

from gradloom.compiler.ir import Array, Value
from gradloom.compiler.ops import Slice
from gradloom.frontends.common.tracing.known import Known
from gradloom.runtime import State


class Loan(Known):
    __slots__ = ("__weakref__", "is_waiting", "lent")

    def __init__(self, state: State) -> None:
        Value.__init__(self, state.type)
        self.is_waiting = True
        self.lent = state.view
        """For a pending graph to read. It is the state's own buffer until it is recalled."""

    @property
    def array(self) -> Array:  # type: ignore[override]
        self.recall()
        return self.lent

    def part(self, window: Slice) -> Array:
        lent = self.lent
        copy = np.array(window.reference(lent))
        return copy if lent is self.lent else self.part(window)

    def recall(self) -> None:
        if self.is_waiting:
            copy = self.lent.copy()
            if self.is_waiting:  # Unless a writer has recalled it meanwhile, and spoilt this copy.
                self.lent, self.is_waiting = copy, False
