"""From fused regions to loaded kernels, generating only those that the cache has not seen.

The cache has two levels. A region's entry says which functions to launch and with what arguments.
A function's entry holds its object code, which regions of other batch sizes share.
"""

import hashlib
import json
import os
import random
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from itertools import chain
from pathlib import Path
from typing import Any

from gradloom import compiler
from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.instructions import Argument, Operand, Result, Workspace
from gradloom.compiler.ir import Graph, dims
from gradloom.compiler.ir.assumptions import Assumptions, SizeGuard
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.sizing import depends_on_sizes
from gradloom.runtime.devices.cpu.linker import NativeFunction
from gradloom.runtime.devices.cpu.llvm_driver import Module
from gradloom.runtime.devices.cpu.loaded_kernel import Call, LoadedKernel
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
    regions: Mapping[str, Graph], machine: Machine, loader: Loader, sizes: Sizes
) -> dict[str, LoadedKernel]:
    """The regions and their kernels are keyed by the regions' structure.

    Symbolic ones are tuned for the sizes, and serve any that meet their guards.
    """
    disk, entries = DiskCache(resources.cache_folder()), dict[str, _Entry]()
    functions: dict[str, NativeFunction] = {}
    salt = f"{_generator_version()} {machine} {function_name('', machine)}\n"

    def modules_for(structure: str) -> Iterable[Module]:
        region, texts = regions[structure], dict[str, str]()
        tuning = f"{sizes}\n" if sizes and any(map(depends_on_sizes, region.nodes)) else ""
        key = "r" + hashlib.sha256((salt + tuning + structure).encode()).hexdigest()[:40]
        entry = json.loads(disk.get(key) or "null")
        names = [launch["function"] for launch in entry["launches"]] if entry else []
        found = {name: function for name in names if (function := loader.find(name))}
        functions.update(found)
        if not entry or found.keys() != set(names):
            entry = _generate(region, machine, sizes, texts)
            disk.put(key, json.dumps(entry).encode())
        entries[structure] = entry
        return texts.items()

    # Ranks that want the same kernels go in different orders, and take each other's results.
    order = random.Random(os.getpid()).sample(list(regions), len(regions))
    functions.update(loader.load(chain.from_iterable(map(modules_for, order)), machine))
    return {structure: _loaded(entries[structure], functions) for structure in regions}


def _generate(region: Graph, machine: Machine, sizes: Sizes, texts: dict[str, str]) -> _Entry:
    """Adds its functions' LLVM IR to `texts`."""
    with Assumptions(sizes) as assumptions:
        kernel, launches = generate(region, machine), []
    for launch in kernel.launches:
        text = to_llvm(launch, machine.target)
        texts[name := function_name(text, machine)] = text
        arguments = list(map(_stored, launch.arguments))
        launches.append({"function": name, "arguments": arguments, "tasks": _stored(launch.tasks)})
    scratch = reduce(dims.maximum, (launch.scratch_bytes for launch in kernel.launches), 0)
    return {
        "launches": launches,
        "workspace": _stored(kernel.workspace_bytes),
        "scratch": _stored(scratch),
        "guards": [[_stored(extent), relation] for extent, relation in assumptions.guards],
    }


def _stored(argument: Argument) -> Any:
    if dims.is_symbolic(argument):
        return {"terms": [[n, *map(_stored_unknown, x)] for x, n in argument.terms.items()]}
    if isinstance(argument, int):
        return argument
    return [type(argument).__name__, *map(_stored, vars(argument).values())]


def _stored_unknown(unknown: dims.Unknown) -> Any:
    return [unknown.text, unknown.function, *map(_stored, unknown.operands)]


def _restored(item: Any) -> Any:
    if isinstance(item, list):
        return _PLACES[item[0]](_restored(item[1]))
    if isinstance(item, int):
        return item
    return dims.from_terms({tuple(map(_restored_unknown, x)): n for n, *x in item["terms"]})


def _restored_unknown(item: Any) -> dims.Unknown:
    text, function, *operands = item
    return dims.Unknown(text, function, tuple(map(_restored, operands)))


def _loaded(entry: _Entry, functions: Mapping[str, NativeFunction]) -> LoadedKernel:
    calls = [
        Call(functions[x["function"]], list(map(_restored, x["arguments"])), _restored(x["tasks"]))
        for x in entry["launches"]
    ]
    guards = [SizeGuard(_restored(extent), relation) for extent, relation in entry["guards"]]
    return LoadedKernel(calls, _restored(entry["workspace"]), _restored(entry["scratch"]), guards)
