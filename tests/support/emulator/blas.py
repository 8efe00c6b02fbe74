"""cuBLAS's C functions, with the prototypes and the argument checks that its manual gives."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_longlong, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np
from ml_dtypes import bfloat16

from support.emulator import machine

SUCCESS, INVALID_VALUE = 0, 7
TYPES = {(0, 68): np.float32, (0, 77): np.float32, (1, 70): np.float64}
TYPES |= {(2, 68): np.float16, (14, 68): bfloat16}
_handles = {}


def _create(handle):
    handle[0] = len(_handles) + 1
    _handles[handle[0]] = SimpleNamespace(stream=None, workspace=None)
    return SUCCESS


def _get_version(handle, version):
    version[0] = 130000
    return SUCCESS


def _set_stream(handle, stream):
    _handles[handle] = SimpleNamespace(stream=machine.streams[stream], workspace=None)
    return SUCCESS


def _set_workspace(handle, address, size):
    _handles[handle].workspace = address
    return SUCCESS if address % 256 == 0 and machine.is_on_gpu(address, size) else INVALID_VALUE


def matrices_at(address, leading, stride, count, rows, columns, transposed, dtype):
    """None if cuBLAS would refuse them, or read outside the GPU's memory."""
    if transposed:
        stored = matrices_at(address, leading, stride, count, columns, rows, False, dtype)
        return None if stored is None else stored.transpose(0, 2, 1)
    size = np.dtype(dtype).itemsize
    nbytes = size * ((count - 1) * stride + (columns - 1) * leading + rows)
    if leading < max(rows, 1) or address % size or not machine.is_on_gpu(address, nbytes):
        return None
    flat = machine.host_view(address, nbytes)
    return np.ndarray((count, rows, columns), dtype, flat, 0, (stride * size, size, leading * size))


def _gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
    a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride = rest[:13]
    (count, compute, algorithm), state = rest[13:], _handles[handle]
    dtype = TYPES.get((a_type, compute))
    widens = c_type == 0 and compute == 68
    fits = a_type == b_type and (c_type == a_type or widens)
    if not (dtype and fits and algorithm == -1 and state.workspace):
        return INVALID_VALUE
    wide = np.float64 if dtype is np.float64 else np.float32
    scalar = np.ctypeslib.as_ctypes_type(wide)
    a = matrices_at(a, lda, a_stride, count, m, k, flip_a, dtype)
    b = matrices_at(b, ldb, b_stride, count, k, n, flip_b, dtype)
    c = matrices_at(c, ldc, c_stride, count, m, n, False, np.float32 if widens else dtype)
    factors = [ctypes.cast(x, POINTER(scalar))[0] for x in (alpha, beta)]
    if a is None or b is None or c is None or factors != [1, 0]:
        return INVALID_VALUE
    machine.calls["TF32 product" if compute == 77 else "product"] += 1

    def multiply():
        with np.errstate(all="ignore"):
            c[...] = np.ascontiguousarray(a, wide) @ np.ascontiguousarray(b, wide)

    state.stream.enqueue(multiply)
    return SUCCESS


def library():
    matrices = c_void_p, c_int, c_int, c_longlong
    gemm = c_void_p, *[c_int] * 5, c_void_p, *matrices, *matrices, c_void_p, *matrices, *[c_int] * 3
    return SimpleNamespace(
        cublasCreate_v2=CFUNCTYPE(c_int, POINTER(c_void_p))(_create),
        cublasGetVersion_v2=CFUNCTYPE(c_int, c_void_p, POINTER(c_int))(_get_version),
        cublasSetStream_v2=CFUNCTYPE(c_int, c_void_p, c_void_p)(_set_stream),
        cublasSetMathMode=CFUNCTYPE(c_int, c_void_p, c_int)(lambda handle, mode: SUCCESS),
        cublasSetWorkspace_v2=CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(_set_workspace),
        cublasGemmStridedBatchedEx=CFUNCTYPE(c_int, *gemm)(_gemm),
    )
