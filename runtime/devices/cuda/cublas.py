"""Everything that touches cuBLAS. CuPy's own wrappers refuse to run while a stream is captured."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import POINTER, c_int, c_longlong, c_size_t, c_void_p
from functools import partial
from typing import Any

from gradloom.compiler.codegen.cuda.library_steps import Gemm, Matrices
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
ELEMENTS = {DType.F32: 0, DType.F64: 1, DType.F16: 2, DType.BF16: 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_GEMM_DEFAULT, _DISALLOW_REDUCED_PRECISION_REDUCTION = -1, 16


def load_library(name: str) -> Any:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"cuBLAS cannot be loaded ({reason}). {INSTALL}") from None


class Functions:
    """Those of cuBLAS or cuBLASLt, by name."""

    def __init__(self, library: str, prototypes: Mapping[str, list[Any]]) -> None:
        self._library = load_library(library)
        for name, types in prototypes.items():
            getattr(self._library, name).argtypes = types

    def status(self, name: str, *arguments: Any) -> int:
        return int(getattr(self._library, name)(*arguments))

    def __call__(self, name: str, *arguments: Any) -> None:
        if status := self.status(name, *arguments):
            raise DeviceError(f"{name} failed with status {status}")


def compute_type(gemm: Gemm, tf32: bool) -> int:
    if gemm.dtype is DType.F64:
        return _COMPUTE_64F
    return _COMPUTE_32F_FAST_TF32 if tf32 and gemm.dtype is DType.F32 else _COMPUTE_32F


def scalar(gemm: Gemm, value: float) -> Any:
    """A pointer to it, in the type of the product's sums."""
    return ctypes.byref((ctypes.c_double if gemm.dtype is DType.F64 else ctypes.c_float)(value))


def start_of(matrices: Matrices, dtype: DType, block: Callable[[Place], Block]) -> int:
    return address(block(matrices.place)) + matrices.start * dtype.itemsize


class Cublas:
    """A handle on the GPU's stream. Its workspace is fixed, so that a capture allocates nothing."""

    def __init__(self, gpu: Gpu, workspace: Block) -> None:
        self._call, self._handle = Functions("cublas", _PROTOTYPES), c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        # Setting the stream resets the workspace, so it comes first.
        self._call("cublasSetStream_v2", self._handle, gpu.stream.ptr)
        self._call("cublasSetWorkspace_v2", self._handle, address(workspace), workspace.nbytes)
        version = c_int()
        self._call("cublasGetVersion_v2", self._handle, ctypes.byref(version))
        self.version = version.value

    def options(self, gemm: Gemm, block: Callable[[Place], Block], tf32: bool) -> Options:
        return {"default": partial(self.prepare, gemm, block, tf32)} if gemm.is_plain else {}

    def prepare(
        self, gemm: Gemm, block: Callable[[Place], Block], tf32: bool
    ) -> Callable[[], None]:
        """A function that queues a product with no epilogue."""
        typed = (gemm.a, gemm.dtype), (gemm.b, gemm.dtype), (gemm.c, gemm.result_dtype)
        a, b, c = (
            (start_of(x, dtype, block), ELEMENTS[dtype], x.leading, x.batch_stride)
            for x, dtype in typed
        )
        shape = gemm.a.transposed, gemm.b.transposed, gemm.m, gemm.n, gemm.k
        operands = scalar(gemm, 1), *a, *b, scalar(gemm, 0), *c
        means = gemm.batch, compute_type(gemm, tf32), _GEMM_DEFAULT
        return partial(
            self._call, "cublasGemmStridedBatchedEx", self._handle, *shape, *operands, *means
        )
