"""The devices by name."""

import os
from functools import cache

from gradloom.compiler.errors import DeviceError, UnsupportedError, notice
from gradloom.runtime.devices.interface import Device
from gradloom.runtime.system import settings

DEVICE_NAMES = ("cpu", "cuda", "reference")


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


def ask_for_gpu(wish: str, number: int = 0) -> None:
    """A script wants an accelerator. It gets a GPU if there is one and the user named no device."""
    from gradloom.runtime.devices.cuda import driver

    obstacle = ""
    try:
        if not os.environ.get(settings.DEVICE) or settings.device_name() == "cuda":
            # Scripts written for a larger machine name devices that this one lacks.
            settings.prefer_gpu(number % driver.gpu_count())
    except DeviceError as error:
        obstacle = f", because {error}" if driver.has_driver() else ""
    if settings.device_name() != "cuda" or "GPU" not in wish:
        notice(
            f"the script asks for {wish}; it runs on the {settings.device_name()} device{obstacle}"
        )
