"""The devices by name."""

from functools import cache

from gradloom.compiler.errors import DeviceError, UnsupportedError, notice
from gradloom.runtime.devices.interface import Device
from gradloom.runtime.system import forks, settings
from gradloom.runtime.system.settings import DEVICE_NAMES

_preferred_gpu: int | None = None
_cuda_fork_depth: int | None = None


def selected_device() -> str:
    name = settings.current_value("device") or ("cpu" if _preferred_gpu is None else "cuda")
    return "cpu" if name == "cuda" and not may_use_cuda() else name


def may_use_cuda() -> bool:
    """CUDA fails in the forked children of a process that has started it."""
    return _cuda_fork_depth in (None, forks.depth)


def note_cuda_start() -> None:
    global _cuda_fork_depth
    _cuda_fork_depth = forks.depth


def prefer_gpu(number: int | None) -> None:
    """What the script asks for. The user's choice of device goes before it."""
    global _preferred_gpu
    _preferred_gpu = number


def gpu_number() -> int:
    return _preferred_gpu or 0


@cache
def get_device(name: str) -> Device:
    # Imported on demand, so that none needs what only another does.
    if name == "cpu":
        from gradloom.runtime.devices.cpu.device import CpuDevice

        return CpuDevice()
    if name == "cuda":
        from gradloom.runtime.devices.cuda.device import CudaDevice

        return CudaDevice()
    if name == "reference":
        from gradloom.runtime.devices.reference import ReferenceDevice

        return ReferenceDevice()
    raise UnsupportedError(f"there is no device '{name}'; choose from {', '.join(DEVICE_NAMES)}")


def ask_for_gpu(asked: str, number: int = 0) -> None:
    """A script wants an accelerator. It gets a GPU if there is one and the user named no device."""
    from gradloom.runtime.devices.cuda import driver

    obstacle = ""
    try:
        if settings.current().device in (None, "cuda"):
            # Scripts written for a larger machine name devices that this one lacks.
            prefer_gpu(number % driver.gpu_count())
    except DeviceError as error:
        obstacle = f", because {error}" if driver.has_driver() else ""
    if selected_device() != "cuda" or "GPU" not in asked:
        notice(f"the script asks for {asked}; it runs on the {selected_device()} device{obstacle}")
