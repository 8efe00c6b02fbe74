"""Notices a function that is compiled again and again, and says why symbols have not helped."""

import re
import traceback
from collections.abc import Callable
from weakref import WeakSet

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Location, dims, located
from gradloom.compiler.ir.dims import NeedsNumberError
from gradloom.frontends.common.compiled.variant import Variant
from gradloom.frontends.common.script.location import at_script, is_scripts
from gradloom.frontends.common.tracing.trace import Restart, Strategy, Trace
from gradloom.runtime import Executable

_GRAPHS_BEFORE_A_NOTICE = 8
_STAND_INS = re.compile(r"\b(ScriptExtent|ScriptFloat|Symbolic|type (int|float))\b")
"""How C code names one that it cannot take."""


class NeedsPlainNumbers(BaseException):
    """A stand-in for an extent would show. The message says where and how."""


def may_be_due_to_symbols(trace: Trace, error: BaseException) -> bool:
    """Then a trace with numbers either succeeds, or gives a message that has them.

    That would repeat an effect, so after one the error must be sure to come from a symbol.
    """
    gives_up = type(error) is Restart and error.strategy is Strategy.STEPWISE
    if not (trace.symbols.sizes and (gives_up or isinstance(error, Exception | NeedsPlainNumbers))):
        return False
    names_a_stand_in = isinstance(error, TypeError) and _STAND_INS.search(str(error)) is not None
    return not trace.is_final or names_a_stand_in or isinstance(error, NeedsNumberError)


def refusal_for(error: BaseException) -> str:
    if isinstance(error, NeedsPlainNumbers | Restart):
        return error.reason if isinstance(error, Restart) else str(error)
    steps = traceback.walk_tb(error.__traceback__)
    places = [Location(x.f_code.co_filename, line) for x, line in steps if is_scripts(x)]
    message = f"with symbolic extents the code raises {type(error).__name__}"
    return located(places[-1], message) if places else at_script(message)


class Recompilations:
    def __init__(self, name: str) -> None:
        self._name, self._count = name, 0
        self._seen = WeakSet[Executable]()

    def note_new_shapes(self, cause: Callable[[], str | None], *, compiles: bool = True) -> None:
        self._count += 1
        if self._count >= _GRAPHS_BEFORE_A_NOTICE and (reason := cause()):
            what = "compiled again and again" if compiles else "traced again for each size"
            notice(f"{reason}, so {self._name} is {what}")
            self._count = -(1 << 62)

    def note_single_call(self, variant: Variant, refusal: str | None) -> None:
        """For a variant that has served its one call. Equal graphs share an executable."""
        if not self._seen.issuperset(variant.executables):
            self._seen.update(variant.executables)
            self.note_new_shapes(lambda: refusal or _why_graphs_differ(variant))


def _why_graphs_differ(variant: Variant) -> str:
    for guard, place in variant.size_guards.items():
        names = dims.symbols_in(guard.extent)
        if guard.relation == "==" and len(names) == 1:
            return located(place, f"this line needs the number in {guard}")
    return f"{variant.unguarded}, and the graph differs from call to call"
