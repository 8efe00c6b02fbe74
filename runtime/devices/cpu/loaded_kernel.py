"""A kernel whose code is ready to be called."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.compiler.codegen.loops.instructions import Argument
from gradloom.compiler.ir.assumptions import SizeGuard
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
