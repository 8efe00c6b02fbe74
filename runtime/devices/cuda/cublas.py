"""Everything that touches cuBLAS. CuPy's own wrappers refuse to run while a stream is captured."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_int, c_longlong, c_size_t, c_void_p
from functools import partial
from typing import Any

from gradloom.compiler.codegen.cuda.library_steps import Gemm
from gradloom.compiler.codegen.loops.instructions import Place
from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import DType
from gradloom.runtime.devices.cuda.driver import INSTALL, Block, Gpu, address
from gradloom.runtime.devices.cuda.tuner import Options

_MATRICES = [c_void_p, c_int, c_int, c_longlong]
"""An address, an element type, a leading dimension and a batch stride."""
_PROTOTYPES: dict[str, list[Any]] = {
    "cublasCreate_v2": [POINTER(c_void_p)],
    "cublasGetVersion_v2": [c_void_p, POINTER(c_int)],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES),
        *(c_int, c_int, c_int),
    ],
}
# From library_types.h and cublas_api.h.
_ELEMENTS = {DType.F32: 0, DType.F64: 1, DType.F16: 2, DType.BF16: 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_GEMM_DEFAULT, _DISALLOW_REDUCED_PRECISION_REDUCTION = -1, 16


def load_library() -> Any:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"cuBLAS cannot be loaded ({reason}). {INSTALL}") from None


class Cublas:
    """A handle on the GPU's stream. Its workspace is fixed, so that a capture allocates nothing."""

    def __init__(self, gpu: Gpu, workspace: Block) -> None:
        self._library, self._handle = load_library(), c_void_p()
        for name, types in _PROTOTYPES.items():
            getattr(self._library, name).argtypes = types
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        # Setting the stream resets the workspace, so it comes first.
        self._call("cublasSetStream_v2", self._handle, gpu.stream.ptr)
        self._call("cublasSetWorkspace_v2", self._handle, address(workspace), workspace.nbytes)
        version = c_int()
        self._call("cublasGetVersion_v2", self._handle, ctypes.byref(version))
        self.version = version.value

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"{name} failed with status {status}")

    def options(self, gemm: Gemm, block: Callable[[Place], Block], tf32: bool) -> Options:
        return {"default": partial(self.prepare, gemm, block, tf32)}

    def prepare(
        self, gemm: Gemm, block: Callable[[Place], Block], tf32: bool
    ) -> Callable[[], None]:
        """A function that queues the product."""
        if gemm.dtype is DType.F64:
            scalar, compute = ctypes.c_double, _COMPUTE_64F
        else:
            scalar = ctypes.c_float  # type: ignore[assignment]
            compute = _COMPUTE_32F_FAST_TF32 if tf32 and gemm.dtype is DType.F32 else _COMPUTE_32F
        result = DType.F32 if gemm.widens else gemm.dtype
        a, b, c = (
            (
                address(block(x.place)) + x.start * dtype.itemsize,
                _ELEMENTS[dtype],
                x.leading,
                x.batch_stride,
            )
            for x, dtype in ((gemm.a, gemm.dtype), (gemm.b, gemm.dtype), (gemm.c, result))
        )
        one, zero = ctypes.byref(scalar(1)), ctypes.byref(scalar(0))
        shape = gemm.a.transposed, gemm.b.transposed, gemm.m, gemm.n, gemm.k
        arguments = self._handle, *shape, one, *a, *b, zero, *c, gemm.batch, compute, _GEMM_DEFAULT
        return lambda: self._call("cublasGemmStridedBatchedEx", *arguments)
