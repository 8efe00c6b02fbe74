"""From CUDA C to loaded functions, compiling only those that the cache has not seen.

NVRTC takes long to start, so functions are compiled many to a module. The cache holds the modules,
and for each function the name of one that has it.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gradloom.compiler.codegen.cuda.source import CudaFunction, module_source
from gradloom.runtime.devices.cuda import driver, nvrtc
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import resources
from gradloom.runtime.system.cache import DiskCache

_FUNCTIONS_PER_MODULE = 48


class Library:
    def __init__(self, gpu: driver.Gpu, statistics: Statistics) -> None:
        self._gpu, self._statistics = gpu, statistics
        self._salt = f"{gpu.architecture} {nvrtc.version()} {nvrtc.OPTIONS} {module_source(())}"
        self._modules: dict[str, Callable[[str], driver.Function]] = {}
        self.functions: dict[str, driver.Function] = {}

    def _key(self, kind: str, text: str) -> str:
        return kind + hashlib.sha256(f"{self._salt}{text}".encode()).hexdigest()[:40]

    def load(self, functions: Iterable[CudaFunction]) -> None:
        disk = DiskCache(resources.cache_folder())
        wanted = {x.name: x for x in functions if x.name not in self.functions}
        missing = [x for x in wanted.values() if not self._from_cache(x.name, disk)]
        count = -(-len(missing) // _FUNCTIONS_PER_MODULE)
        parts = [missing[start::count] for start in range(count)]
        with ThreadPoolExecutor(resources.thread_count()) as pool:
            for part, cubin in zip(parts, pool.map(self._compile, parts), strict=True):
                module = self._key("m", " ".join(x.name for x in part))
                disk.put(module, cubin)
                self._modules[module] = self._gpu.load(module, cubin)
                for function in part:
                    disk.put(self._key("f", function.name), module.encode())
                    self.functions[function.name] = self._modules[module](function.name)
        self._statistics.kernels_compiled += len(missing)

    def _compile(self, functions: Sequence[CudaFunction]) -> bytes:
        return nvrtc.compile_cubin(module_source(functions), self._gpu.architecture)

    def _from_cache(self, name: str, disk: DiskCache) -> bool:
        module = (disk.get(self._key("f", name)) or b"").decode()
        if module and module not in self._modules and (cubin := disk.get(module)):
            self._modules[module] = self._gpu.load(module, cubin)
        if module in self._modules:
            self.functions[name] = self._modules[module](name)
        return module in self._modules
