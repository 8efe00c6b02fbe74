"""Turns LLVM IR into functions in this process, compiling each distinct one at most once."""

import hashlib
import os
import random
import threading
from collections.abc import Iterator, Mapping
from functools import cache

import llvmlite
from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.llvm.source import ENTRY
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.runtime.devices.cpu.llvm_driver import Processor, compile_modules
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import memory, resources
from gradloom.runtime.system.cache import DiskCache

_REVISION = 1
"""Raise it when the same IR should give other object code."""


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
        self._added: set[str] = set()
        self._lock = threading.RLock()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        host = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host)
        memory.keep_forever(self._engine)
        # A data worker may be forked while another thread is loading.
        release = self._lock.release
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=release, after_in_child=release
        )

    def has(self, name: str) -> bool:
        """Whether a function is at hand, if need be from the disk."""
        with self._lock:
            if name not in self._added and (code := DiskCache(resources.cache_folder()).get(name)):
                self._add(name, code)
            return name in self._added

    def load(self, texts: Mapping[str, str], machine: Machine) -> None:
        """Compile the named modules that are not at hand."""
        disk, fresh = DiskCache(resources.cache_folder()), dict[str, bytes]()
        missing = [name for name in texts if not self.has(name)]
        # Ranks that want the same kernels go in different orders, and take each other's results.
        random.Random(os.getpid()).shuffle(missing)

        def still_missing() -> Iterator[tuple[str, str]]:
            for name in missing:
                if code := disk.get(name):
                    fresh[name] = code
                else:
                    self._statistics.kernels_compiled += 1
                    yield name, texts[name].replace(f"{ENTRY}(", f"@{name}(")

        def deliver(name: str, code: bytes) -> None:
            fresh[name] = code
            disk.put(name, code)

        processor = processor_for(machine.target)
        compile_modules(still_missing(), len(missing), processor, machine.threads, deliver)
        with self._lock:
            for name in fresh.keys() - self._added:
                self._add(name, fresh[name])

    def address(self, name: str) -> int:
        with self._lock:
            self._engine.finalize_object()
            address: int = self._engine.get_function_address(name)
        return address

    def load_one(self, text: str, machine: Machine) -> int:
        name = function_name(text, machine)
        self.load({name: text}, machine)
        return self.address(name)

    def _add(self, name: str, code: bytes) -> None:
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._added.add(name)
