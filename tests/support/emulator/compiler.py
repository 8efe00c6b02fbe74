"""Compiles CUDA C for a real GPU, to show that it can be, and for the host, to run it."""

import ctypes
import json
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from gradloom.runtime.devices.cuda.nvrtc import compile_cubin

HERE = Path(__file__).parent
_COMMAND = [os.environ.get("CXX", "g++"), "-shared", "-fPIC", "-O1", "-march=native", "-w"]
_CHECKED = ["-ffp-contract=off", "-fno-math-errno", "-fsanitize=bounds", "-fno-sanitize-recover"]
_KERNEL = re.compile(r"/\* (\d+) threads \*/\s+(\w+)\((.*?)\) \{(.*?)\n\}", re.DOTALL)
_WAITS = re.compile("__syncthreads|__shfl|is_last|multiply_|part_")
_SCALARS = {"int": np.int32, "long long": np.int64, "float": np.float32, "double": np.float64}


def _build(source, *options):
    with tempfile.TemporaryDirectory() as folder:
        # Linking apart keeps the sanitizer's own runtime out: threads.cpp has the handler.
        steps = [*options, "-c", "-o", "a.o", "-x", "c++", "-"], ["-o", "a.so", "a.o"]
        for words in steps:
            done = subprocess.run(
                [*_COMMAND, *words], input=source, cwd=folder, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
        return (Path(folder) / "a.so").read_bytes()


def compile_for_both(source, architecture):
    assert compile_cubin(source, architecture).startswith(b"\x7fELF")
    return compile_for_host(source)


def compile_for_host(source):
    """A library with an entry for each kernel, and a table of their signatures."""
    table, entries = {}, []
    for threads, name, declared, body in _KERNEL.findall(source):
        types = [x.rpartition(" ")[0] for x in declared.split(", ") if x]
        table[name] = int(threads), types, bool(_WAITS.search(body))
        values = [f"a[{n}]" if "<" in x else f"*({x}*)(a + {n})" for n, x in enumerate(types)]
        entries.append(
            f'extern "C" void run_{name}(Argument* a) {{ {name}({", ".join(values)}); }}'
        )
    entries.append(f'extern "C" {{ const char* table = {json.dumps(json.dumps(table))}; }}')
    return _build("\n".join([source, *entries]), *_CHECKED, "-include", str(HERE / "cuda.h"))


@cache
def _threads():
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(_build((HERE / "threads.cpp").read_text()))
        file.flush()
        library = ctypes.CDLL(file.name, ctypes.RTLD_GLOBAL)
    library.emulate.restype = ctypes.c_char_p
    return library


class KernelFault(AssertionError):
    pass


class Module:
    def __init__(self, path):
        _threads()
        self._library = ctypes.CDLL(path)
        self.table = json.loads(ctypes.c_char_p.in_dll(self._library, "table").value)

    def prepare(self, name, blocks, threads, arguments):
        """Check a launch, as CUDA would not, and give a function that runs it."""
        most, types, waits = self.table[name]
        assert 0 < blocks < 2**31 and 0 < threads <= most <= 1024, f"{name}: a bad grid"
        table = np.zeros((len(types), 2), np.int64)
        for row, type, argument in zip(table, types, arguments, strict=True):
            if "<" in type:
                row[:] = argument.data.ptr, argument.nbytes
            else:
                assert argument.__class__ is _SCALARS[type], f"{name}: {argument!r} for {type}"
                row.view(argument.dtype)[0] = argument
        entry, address = self._library[f"run_{name}"], table.ctypes.data_as(ctypes.c_void_p)

        def run():
            if fault := _threads().emulate(entry, address, blocks, threads, waits):
                raise KernelFault(f"{name}: {fault.decode()}")

        return run
