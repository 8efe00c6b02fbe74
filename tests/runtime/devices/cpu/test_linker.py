import ctypes
import gc
import subprocess
import sys
from pathlib import Path

from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.target import TARGETS
from gradloom.runtime.devices.cpu import linker, loader, processor
from gradloom.runtime.devices.cpu.executor import executor_source
from gradloom.runtime.devices.cpu.llvm_driver import object_code, target_machine
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import settings

SCRIPT = Path(__file__).parent / "scripts" / "across_a_large_array.py"


def executable_bytes():
    """Of memory that belongs to no file."""
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [fields[0].split("-") for fields in lines if "x" in fields[1] and len(fields) == 5]
    return sum(int(stop, 16) - int(start, 16) for start, stop in spans)


def test_functions_load_on_both_sides_of_a_large_array(tmp_path, monkeypatch):
    monkeypatch.setenv(settings.CACHE, str(tmp_path))
    done = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_arm_code_links_too():
    target = TARGETS["neon"]
    chosen = loader.processor_for(target)
    session = llvm.create_lljit_compiler(target_machine(chosen), use_jit_link=True)
    library = llvm.JITLibraryBuilder().add_object_img(object_code(executor_source(target), chosen))
    with library.add_current_process().export_symbol("kernel").link(session, "arm") as tracker:
        assert tracker["kernel"]


def test_only_functions_in_use_stay_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv(settings.CACHE, str(tmp_path))
    monkeypatch.setattr(loader, "_KEPT_UNUSED", 2)
    monkeypatch.setattr(linker, "_OBJECTS_PER_SESSION", 4)
    functions, machine = loader.Loader(Statistics()), processor.machine()

    def constant(number):
        return functions.load_one(f"define i64 @kernel() {{\n  ret i64 {number}\n}}", machine)

    gc.collect()
    kept, sizes = constant(100), []
    for number in [*range(20), 0]:
        function = constant(number)
        assert ctypes.CFUNCTYPE(ctypes.c_int64)(function.address)() == number
        sizes.append(executable_bytes())
    assert sizes[-1] <= sizes[4]
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(kept.address)() == 100
