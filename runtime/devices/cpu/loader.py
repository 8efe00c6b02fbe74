"""Turns LLVM IR into functions in this process, compiling each distinct one at most once."""

import hashlib
import os
import random
import threading
from collections.abc import Iterator, Sequence

import llvmlite
from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.llvm import ENTRY
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.runtime import memory, settings
from gradloom.runtime.devices.cpu.assembler import Processor, assemble_all
from gradloom.runtime.devices.cpu.cache import DiskCache
from gradloom.runtime.devices.interface import Statistics

_REVISION = 1
"""Raise it when the same IR should give other object code."""


def processor_for(target: Target) -> Processor:
    system = llvm.get_process_triple().partition("-")[2]
    features = ",".join(f"+{feature}" for feature in target.features)
    return Processor(f"{target.architecture}-{system}", features)


class Loader:
    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._addresses: dict[str, int] = {}
        self._lock = threading.Lock()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        host = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host)
        memory.keep_forever(self._engine)

    def load(self, texts: Sequence[str], machine: Machine) -> list[int]:
        """The address of each module's entry function."""
        processor = processor_for(machine.target)
        salt = f"{_REVISION} {llvmlite.__version__} {processor}\n"
        names = ["k" + hashlib.sha256((salt + text).encode()).hexdigest()[:40] for text in texts]
        with self._lock:
            new = {
                n: text for n, text in zip(names, texts, strict=True) if n not in self._addresses
            }
            for code in self._object_code(new, processor, machine.threads):
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self._addresses.update((name, self._engine.get_function_address(name)) for name in new)
        return [self._addresses[name] for name in names]

    def _object_code(self, texts: dict[str, str], processor: Processor, cores: int) -> list[bytes]:
        cache = DiskCache(settings.cache_folder())
        found = {name: code for name in texts if (code := cache.get(name))}
        missing = [name for name in texts if name not in found]
        # Ranks that want the same kernels go in different orders, and take each other's results.
        random.Random(os.getpid()).shuffle(missing)

        def still_missing() -> Iterator[tuple[str, str]]:
            for name in missing:
                if code := cache.get(name):
                    found[name] = code
                else:
                    self._statistics.kernels_compiled += 1
                    yield name, texts[name].replace(f"{ENTRY}(", f"@{name}(")

        def deliver(name: str, code: bytes) -> None:
            found[name] = code
            cache.put(name, code)

        assemble_all(still_missing(), len(missing), processor, cores, deliver)
        return [found[name] for name in texts]
