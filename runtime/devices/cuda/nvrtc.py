"""Everything that touches NVRTC, which needs neither a GPU nor a driver."""

from functools import cache
from typing import Any

from gradloom.compiler.errors import DeviceError
from gradloom.runtime.devices.cuda.driver import INSTALL

OPTIONS = ("--fmad=false",)
"""A multiply and an add round twice, as they do on the other devices, unless a kernel says fma."""


@cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"NVRTC cannot be loaded ({reason}). {INSTALL}") from None
    return nvrtc


def version() -> str:
    return "{1}.{2}".format(*_bindings().nvrtcVersion())


def compile_cubin(source: str, architecture: str) -> bytes:
    nvrtc, options = _bindings(), [f"--gpu-architecture={architecture}", *OPTIONS]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])

    def output(kind: str) -> bytes:
        data = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, data)
        return bytes(data)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = output("ProgramLog").decode(errors="replace").strip("\0\n")
            raise DeviceError(f"NVRTC {version()} cannot compile for {architecture}: {log}")
        return output("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
