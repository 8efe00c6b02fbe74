"""Everything that touches cuBLASLt, which offers several kernels for a product, and epilogues."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cached_property, partial
from typing import Any

from gradloom.compiler.codegen.cuda.library_steps import Gemm, Matrices
from gradloom.compiler.codegen.loops.instructions import Place
from gradloom.compiler.ir import DType
from gradloom.runtime.devices.cuda.cublas import ELEMENTS, Functions, compute_type, scalar, start_of
from gradloom.runtime.devices.cuda.driver import Block, Gpu, address
from gradloom.runtime.devices.cuda.tuner import Enqueue, Options

_SETTER = [c_void_p, c_int, c_void_p, c_size_t]
_KINDS = "MatmulDesc", "MatrixLayout", "MatmulPreference"
_PROTOTYPES: dict[str, list[Any]] = {
    "cublasLtCreate": [POINTER(c_void_p)],
    "cublasLtMatmulDescCreate": [POINTER(c_void_p), c_int, c_int],
    "cublasLtMatrixLayoutCreate": [POINTER(c_void_p), c_int, c_uint64, c_uint64, c_int64],
    "cublasLtMatmulPreferenceCreate": [POINTER(c_void_p)],
    **{f"cublasLt{kind}SetAttribute": _SETTER for kind in _KINDS},
    **{f"cublasLt{kind}Destroy": [c_void_p] for kind in _KINDS},
    "cublasLtMatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, POINTER(c_int)],
    "cublasLtMatmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}
# From cublasLt.h: attributes, and then values.
_TRANSA, _TRANSB, _EPILOGUE, _BIAS_POINTER = 3, 4, 7, 8
_BATCH_COUNT, _BATCH_OFFSET = 5, 6
_MAX_WORKSPACE, _REDUCTION_SCHEMES, _FIRST_ALIGNMENT = 1, 3, 5
_PLAIN, _BIAS, _REDUCE_IN_COMPUTE_TYPE = 1, 4, 2
_MOST_ALGORITHMS, _MOST_ALIGNMENT = 6, 256


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace", c_size_t),
        ("state", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class CublasLt:
    def __init__(self, gpu: Gpu, workspace: Block) -> None:
        self.call, self.handle = Functions("cublasLt", _PROTOTYPES), c_void_p()
        self.gpu, self.workspace = gpu, workspace
        self.call("cublasLtCreate", ctypes.byref(self.handle))

    def options(self, gemm: Gemm, block: Callable[[Place], Block], tf32: bool) -> Options:
        """By their rank in cuBLASLt's estimates, which is what carries over to other sizes."""
        product = _Described(self, gemm, block, tf32)
        return {f"Lt {n}": partial(product.prepare, n) for n in range(_MOST_ALGORITHMS)}


class _Described:
    """One product on its buffers. The library hears of it only if it is wanted."""

    def __init__(
        self, lt: CublasLt, gemm: Gemm, block: Callable[[Place], Block], tf32: bool
    ) -> None:
        self._lt, self._gemm, self._tf32 = lt, gemm, tf32
        self._matrices = [
            (gemm.a, gemm.dtype, gemm.m, gemm.k),
            (gemm.b, gemm.dtype, gemm.k, gemm.n),
            (gemm.addend or gemm.c, gemm.result_dtype, gemm.m, gemm.n),
            (gemm.c, gemm.result_dtype, gemm.m, gemm.n),
        ]
        self._starts = [start_of(x, dtype, block) for x, dtype, _, _ in self._matrices]
        self._bias = address(block(gemm.bias)) if gemm.bias else None

    def _create(self, kind: str, arguments: tuple[int, ...], attributes: dict[int, Any]) -> Any:
        call, made = self._lt.call, c_void_p()
        call(f"cublasLt{kind}Create", ctypes.byref(made), *arguments)
        weakref.finalize(self, call, f"cublasLt{kind}Destroy", made).atexit = False
        for name, x in attributes.items():
            call(f"cublasLt{kind}SetAttribute", made, name, ctypes.byref(x), ctypes.sizeof(x))
        return made

    @cached_property
    def _operation(self) -> Any:
        gemm = self._gemm
        attributes: dict[int, Any] = {
            _TRANSA: c_int(gemm.a.transposed),
            _TRANSB: c_int(gemm.b.transposed),
            _EPILOGUE: c_int(_BIAS if gemm.bias else _PLAIN),
            _BIAS_POINTER: c_void_p(self._bias),
        }
        scale = ELEMENTS[DType.F64 if gemm.dtype is DType.F64 else DType.F32]
        return self._create("MatmulDesc", (compute_type(gemm, self._tf32), scale), attributes)

    def _layout(self, x: Matrices, dtype: DType, rows: int, columns: int) -> Any:
        shape = (columns, rows) if x.transposed else (rows, columns)
        count = self._gemm.batch
        batch = {_BATCH_COUNT: c_int(count), _BATCH_OFFSET: c_int64(x.batch_stride)}
        arguments = ELEMENTS[dtype], *shape, x.leading
        return self._create("MatrixLayout", arguments, batch if count > 1 else {})

    @cached_property
    def _layouts(self) -> list[Any]:
        return [self._layout(*matrices) for matrices in self._matrices]

    @cached_property
    def _algorithms(self) -> list[_Heuristic]:
        attributes: dict[int, Any] = {
            _MAX_WORKSPACE: c_uint64(self._lt.workspace.nbytes),
            _REDUCTION_SCHEMES: c_int(_REDUCE_IN_COMPUTE_TYPE),
        }
        for name, start in enumerate(self._starts, _FIRST_ALIGNMENT):
            attributes[name] = c_int(min(start & -start, _MOST_ALIGNMENT))
        preference = self._create("MatmulPreference", (), attributes)
        found, count = (_Heuristic * _MOST_ALGORITHMS)(), c_int()
        problem = self._lt.handle, self._operation, *self._layouts, preference
        answers = _MOST_ALGORITHMS, found, ctypes.byref(count)
        refused = self._lt.call.status("cublasLtMatmulAlgoGetHeuristic", *problem, *answers)
        return [] if refused else [x for x in found[: count.value] if not x.state]

    def prepare(self, number: int) -> Enqueue | None:
        return partial(self._enqueue, number) if number < len(self._algorithms) else None

    def _enqueue(self, number: int) -> None:
        lt, gemm = self._lt, self._gemm
        a, b, addend, c = zip(self._starts, self._layouts, strict=True)
        operands = scalar(gemm, 1), *a, *b, scalar(gemm, bool(gemm.addend)), *addend, *c
        means = ctypes.byref(self._algorithms[number]), address(lt.workspace), lt.workspace.nbytes
        lt.call("cublasLtMatmul", lt.handle, self._operation, *operands, *means, lt.gpu.stream.ptr)
