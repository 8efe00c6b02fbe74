"""A kernel whose code is ready to be called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from gradloom.compiler.codegen.loops.instructions import Argument
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.ir.sizing import substituted
from gradloom.runtime.devices.cpu.linker import NativeFunction


@dataclass(frozen=True)
class Call:
    """A launch whose code is loaded."""

    function: NativeFunction
    arguments: Sequence[Argument]
    tasks: int
    counter: int | None = None
    """The address of two words that add up its time and count its runs."""


@dataclass(frozen=True)
class LoadedKernel:
    calls: Sequence[Call]
    workspace_bytes: int
    scratch_bytes: int
    guards: Sequence[SizeGuard] = ()

    def starting(self, starts: Mapping[str, Dim]) -> Self:
        """For one of the nodes that share it, whose slices start there."""
        if not starts:
            return self
        calls = [replace(x, arguments=substituted(list(x.arguments), starts)) for x in self.calls]
        return replace(self, calls=calls)
