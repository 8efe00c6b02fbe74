"""Questions about the hardware, which `mindspore.runtime` answers too."""

from gradloom.compiler.errors import DeviceError
from gradloom.frontends.common.tracing.eager.recorder import flush
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.runtime.devices import selected_device


def device_count(device_target: str | None = None) -> int:
    """Without a target, of the kind that runs the graphs."""
    target = device_target or ("GPU" if selected_device() == "cuda" else "CPU")
    if checks.choice("device_target", target, ("CPU", "GPU", "Ascend")) != "GPU":
        return int(target == "CPU")
    from gradloom.runtime.devices.cuda import driver

    try:
        return driver.gpu_count()
    except DeviceError:
        return 0


def is_available(device_target: str) -> bool:
    return device_count(device_target) > 0


def synchronize() -> None:
    """Run the eager ops that are waiting."""
    flush()


def empty_cache() -> None:
    """A graph's memory goes with the cell or function that owns it."""


publish(globals())
