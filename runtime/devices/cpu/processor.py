"""What this computer's processor is."""

import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

from llvmlite import binding as llvm

from gradloom.compiler.codegen.cpu.target import TARGETS, Machine, Target
from gradloom.compiler.errors import UnsupportedError
from gradloom.runtime.system import resources, settings

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


def machine() -> Machine:
    return Machine(
        _target(settings.current().cpu_target), resources.thread_count(), *_cache_sizes()
    )


@cache
def usable_targets() -> list[Target]:
    """Best first."""
    name = platform.machine().lower()
    targets = [t for t in TARGETS.values() if t.architecture == _ARCHITECTURES.get(name, name)]
    # NEON is part of 64-bit Arm, where not every system can list features.
    present = {"neon": True}
    with suppress(RuntimeError):
        present = {**llvm.get_host_cpu_features(), **present}
    return [target for target in targets if all(map(present.get, target.features))]


def _target(name: str | None) -> Target:
    usable = {target.name: target for target in usable_targets()}
    if not usable:
        raise UnsupportedError(
            f"the cpu device has no kernels for this {platform.machine()} processor; "
            "use --device reference"
        )
    if name and name not in usable:
        choices = ", ".join(usable)
        raise UnsupportedError(f"{settings.TARGET} is '{name}', but this processor runs {choices}")
    return usable[name or next(iter(usable))]


@cache
def _cache_sizes() -> tuple[int, int]:
    """Bytes of first and second level data cache, or common sizes if the system does not say."""
    sizes = {"1": Machine.l1_bytes, "2": Machine.l2_bytes}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            level, kind, size = (
                (folder / n).read_text().strip() for n in ("level", "type", "size")
            )
            if kind != "Instruction":
                sizes[level] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    # Beyond these limits the figure is wrong, or the cache is shared between cores.
    return min(max(sizes["1"], 16 << 10), 128 << 10), min(max(sizes["2"], 256 << 10), 2 << 20)
