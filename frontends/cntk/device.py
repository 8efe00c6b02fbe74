"""Device descriptors. A device that `gradloom run` was given goes before what is set here."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from gradloom.compiler.errors import DeviceError, notice
from gradloom.runtime.devices import ask_for_gpu, gpu_number, prefer_gpu, selected_device
from gradloom.runtime.devices.cuda.driver import gpu_count

__all__ = [
    "DeviceDescriptor",
    "DeviceKind",
    "all_devices",
    "cntk_device",
    "cpu",
    "default",
    "gpu",
    "set_default_device",
    "set_excluded_devices",
    "try_set_default_device",
    "use_default_device",
]


class DeviceKind(IntEnum):
    CPU = 0
    GPU = 1


@dataclass(frozen=True)
class DeviceDescriptor:
    _kind: DeviceKind = DeviceKind.CPU
    _number: int = 0

    def type(self) -> DeviceKind:
        return self._kind

    def id(self) -> int:
        return self._number

    def is_locked(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"GPU[{self._number}]" if self._kind else "CPU"

    as_string = __repr__

    # The betas' spellings.
    cpu_device = staticmethod(lambda: cpu())
    gpu_device = staticmethod(lambda device_id: gpu(device_id))
    all_devices = staticmethod(lambda: all_devices())
    use_default_device = default_device = staticmethod(lambda: use_default_device())
    try_set_default_device = set_default_device = staticmethod(
        lambda *args, **kwargs: try_set_default_device(*args, **kwargs)
    )


_excluded: list[DeviceDescriptor] = []


def cpu() -> DeviceDescriptor:
    return DeviceDescriptor()


def gpu(device_id: int) -> DeviceDescriptor:
    return DeviceDescriptor(DeviceKind.GPU, device_id)


def cntk_device(device_id: int) -> DeviceDescriptor:
    """From CNTK's own test helpers, where -1 is the CPU."""
    return cpu() if device_id < 0 else gpu(device_id)


def all_devices() -> list[DeviceDescriptor]:
    try:
        return [*map(gpu, range(gpu_count())), cpu()]
    except DeviceError:
        return [cpu()]


def try_set_default_device(
    new_default_device: DeviceDescriptor, acquire_device_lock: bool = False
) -> bool:
    if new_default_device in _excluded:
        return False
    if new_default_device.type() == DeviceKind.GPU:
        ask_for_gpu("a GPU", new_default_device.id())
    else:
        prefer_gpu(None)
    return True


def set_excluded_devices(excluded_devices: Iterable[DeviceDescriptor]) -> None:
    """If the default is among them, another takes its place. With none left, the CPU still runs."""
    _excluded[:] = excluded_devices
    if use_default_device() in _excluded:
        allowed = [x for x in all_devices() if x not in _excluded]
        if allowed:
            try_set_default_device(allowed[0])
        else:
            prefer_gpu(None)
            notice("the script excludes every device that is present; it runs on the CPU")


def use_default_device() -> DeviceDescriptor:
    return gpu(gpu_number()) if selected_device() == "cuda" else cpu()


set_default_device, default = try_set_default_device, use_default_device
