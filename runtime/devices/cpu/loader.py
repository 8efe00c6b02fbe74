"""Turns LLVM IR into functions in this process, compiling only those that are not at hand."""

import hashlib
import os
import random
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from weakref import WeakValueDictionary

import llvmlite
from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.llvm.source import ENTRY
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.runtime.devices.cpu.linker import Linker, NativeFunction
from gradloom.runtime.devices.cpu.llvm_driver import Processor, compile_modules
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

    def load(self, texts: Mapping[str, str], machine: Machine) -> dict[str, NativeFunction]:
        """The named modules' functions. Those that are not at hand are compiled."""
        with forks.COMPILING:
            found = {name: function for name in texts if (function := self.find(name))}
            missing = {name: text for name, text in texts.items() if name not in found}
            fresh = self._compile(missing, machine)
            return found | {name: self._link(name, code) for name, code in fresh.items()}

    def load_one(self, text: str, machine: Machine) -> NativeFunction:
        name = function_name(text, machine)
        return self.load({name: text}, machine)[name]

    def _compile(self, texts: Mapping[str, str], machine: Machine) -> dict[str, bytes]:
        disk, fresh = DiskCache(resources.cache_folder()), dict[str, bytes]()
        # Ranks that want the same kernels go in different orders, and take each other's results.
        names = random.Random(os.getpid()).sample(list(texts), len(texts))

        def still_missing() -> Iterator[tuple[str, str]]:
            for name in names:
                if code := disk.get(name):
                    fresh[name] = code
                else:
                    self._statistics.kernels_compiled += 1
                    yield name, texts[name].replace(f"{ENTRY}(", f"@{name}(")

        def deliver(name: str, code: bytes) -> None:
            fresh[name] = code
            disk.put(name, code)

        processor = processor_for(machine.target)
        compile_modules(still_missing(), len(names), processor, machine.threads, deliver)
        return fresh

    def _link(self, name: str, code: bytes) -> NativeFunction:
        self._functions[name] = function = self._linker.link(name, code)
        self._latest.append(function)
        return function
