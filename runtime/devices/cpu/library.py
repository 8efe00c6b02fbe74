"""From fused regions to loaded kernels, generating only those that the cache has not seen.

The cache has two levels. A region's entry says which functions to launch and with what arguments.
A function's entry holds its object code, which regions of other batch sizes share.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gradloom import compiler
from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.instructions import Argument, Operand, Result, Workspace
from gradloom.compiler.ir import Graph
from gradloom.runtime.devices.cpu.command_list import Call, LoadedKernel
from gradloom.runtime.devices.cpu.linker import NativeFunction
from gradloom.runtime.devices.cpu.loader import Loader, function_name
from gradloom.runtime.system import resources
from gradloom.runtime.system.cache import DiskCache

_PLACES = {place.__name__: place for place in (Operand, Result, Workspace)}
_Entry = dict[str, Any]


@cache
def _generator_version() -> str:
    """The compiler's source, so that no edit to it can leave a stale entry in use."""
    sources = sorted(Path(compiler.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def load_kernels(
    regions: Mapping[str, Graph], machine: Machine, loader: Loader
) -> dict[str, LoadedKernel]:
    """The regions and their kernels are keyed by the regions' structure."""
    disk, entries, texts = DiskCache(resources.cache_folder()), {}, dict[str, str]()
    functions: dict[str, NativeFunction] = {}
    salt = f"{_generator_version()} {machine} {function_name('', machine)}\n"
    for structure, region in regions.items():
        key = "r" + hashlib.sha256((salt + structure).encode()).hexdigest()[:40]
        entry = json.loads(disk.get(key) or "null")
        names = [launch["function"] for launch in entry["launches"]] if entry else []
        found = {name: function for name in names if (function := loader.find(name))}
        functions |= found
        if not entry or found.keys() != set(names):
            entry = _generate(region, machine, texts)
            disk.put(key, json.dumps(entry).encode())
        entries[structure] = entry
    functions |= loader.load(texts, machine)
    return {structure: _loaded(entry, functions) for structure, entry in entries.items()}


def _generate(region: Graph, machine: Machine, texts: dict[str, str]) -> _Entry:
    """Adds its functions' LLVM IR to `texts`."""
    kernel, launches = generate(region, machine), []
    for launch in kernel.launches:
        text = to_llvm(launch, machine.target)
        texts[name := function_name(text, machine)] = text
        arguments = [
            x if isinstance(x, int) else [type(x).__name__, *vars(x).values()]
            for x in launch.arguments
        ]
        launches.append({"function": name, "arguments": arguments, "tasks": launch.tasks})
    scratch = max((launch.scratch_bytes for launch in kernel.launches), default=0)
    return {"launches": launches, "workspace": kernel.workspace_bytes, "scratch": scratch}


def _loaded(entry: _Entry, functions: Mapping[str, NativeFunction]) -> LoadedKernel:
    def argument(item: Any) -> Argument:
        return item if isinstance(item, int) else _PLACES[item[0]](item[1])

    calls = [
        Call(functions[x["function"]], list(map(argument, x["arguments"])), x["tasks"])
        for x in entry["launches"]
    ]
    return LoadedKernel(calls, entry["workspace"], entry["scratch"])
