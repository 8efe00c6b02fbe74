"""Turns LLVM IR into functions in this process, compiling only those that are not at hand."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from weakref import WeakValueDictionary

import llvmlite
from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.llvm.source import ENTRY
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.runtime.devices.cpu.linker import Linker, NativeFunction
from gradloom.runtime.devices.cpu.llvm_driver import Module, Processor, compile_modules
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import forks, resources
from gradloom.runtime.system.cache import DiskCache

_REVISION = 1
"""Raise it when the same IR should give other object code."""
_KEPT_UNUSED = 256
"""So many of the latest functions stay loaded, for a network that is built again."""


@cache
def processor_for(target: Target) -> Processor:
    system = llvm.get_process_triple().partition("-")[2]
    features = ",".join(f"+{feature}" for feature in target.features)
    return Processor(f"{target.architecture}-{system}", features)


def function_name(text: str, machine: Machine) -> str:
    """It stands for everything that decides the object code."""
    salt = f"{_REVISION} {llvmlite.__version__} {processor_for(machine.target)}\n"
    return "k" + hashlib.sha256((salt + text).encode()).hexdigest()[:40]


class Loader:
    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._functions = WeakValueDictionary[str, NativeFunction]()
        self._latest = deque[NativeFunction](maxlen=_KEPT_UNUSED)
        with forks.COMPILING:
            self._linker = Linker()

    def find(self, name: str) -> NativeFunction | None:
        """A function that is loaded, or else on the disk."""
        with forks.COMPILING:
            if function := self._functions.get(name):
                return function
            code = DiskCache(resources.cache_folder()).get(name)
            return self._link(name, code) if code else None

    def load(self, modules: Iterable[Module], machine: Machine) -> dict[str, NativeFunction]:
        """Their functions, by name. Those that are not at hand are compiled as they come."""
        found: dict[str, NativeFunction | None] = {}

        def missing() -> Iterator[Module]:
            for name, text in modules:
                if name not in found:
                    found[name] = self.find(name)
                    if not found[name]:
                        yield name, text.replace(f"{ENTRY}(", f"@{name}(")

        with forks.COMPILING:
            fresh = self._compile(missing(), machine)
            return {name: x or self._link(name, fresh[name]) for name, x in found.items()}

    def load_one(self, text: str, machine: Machine) -> NativeFunction:
        name = function_name(text, machine)
        return self.load([(name, text)], machine)[name]

    def _compile(self, modules: Iterable[Module], machine: Machine) -> dict[str, bytes]:
        disk, fresh, compiled = DiskCache(resources.cache_folder()), dict[str, bytes](), list[str]()

        def is_wanted(name: str) -> bool:
            """Another rank may have got there first."""
            if code := disk.get(name):
                fresh[name] = code
            return not code

        def deliver(name: str, code: bytes) -> None:
            fresh[name] = code
            compiled.append(name)
            disk.put(name, code)

        compile_modules(modules, processor_for(machine.target), machine.threads, deliver, is_wanted)
        self._statistics.kernels_compiled += len(compiled)
        return fresh

    def _link(self, name: str, code: bytes) -> NativeFunction:
        self._functions[name] = function = self._linker.link(name, code)
        self._latest.append(function)
        return function
