"""The devices by name."""

from functools import cache

from gradloom.compiler.errors import UnsupportedError
from gradloom.runtime.devices.interface import Device

DEVICE_NAMES = ("cpu", "reference")


@cache
def get_device(name: str) -> Device:
    # Imported on demand, so that the reference device never loads LLVM.
    if name == "cpu":
        from gradloom.runtime.devices.cpu.device import CpuDevice

        return CpuDevice()
    if name == "reference":
        from gradloom.runtime.devices.reference import ReferenceDevice

        return ReferenceDevice()
    raise UnsupportedError(f"there is no device '{name}'; choose from {', '.join(DEVICE_NAMES)}")
