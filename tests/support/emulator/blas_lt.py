"""cuBLASLt's C functions, with the prototypes, attributes and rules that its header gives."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_size_t, c_uint64, c_void_p
from itertools import count
from types import SimpleNamespace

import numpy as np

from support.emulator import machine
from support.emulator.blas import INVALID_VALUE, SUCCESS, TYPES, matrices_at

_NOT_SUPPORTED, _RESULT_BYTES = 15, 96
_ATTRIBUTES = {
    "MatmulDesc": {3: ("flip_a", 4), 4: ("flip_b", 4), 7: ("epilogue", 4), 8: ("bias", 8)},
    "MatrixLayout": {5: ("count", 4), 6: ("stride", 8)},
    "MatmulPreference": {
        1: ("room", 8),
        3: ("schemes", 4),
        **{5 + n: ("abcd"[n], 4) for n in range(4)},
    },
}
"""With their sizes."""
_objects, _numbers = {}, count(1)


def _new(handle, **fields):
    handle[0] = next(_numbers)
    _objects[handle[0]] = SimpleNamespace(**fields)
    return SUCCESS


def _new_operation(handle, compute, scale):
    return _new(handle, compute=compute, scale=scale, flip_a=0, flip_b=0, epilogue=1, bias=0)


def _new_layout(handle, type, rows, columns, leading):
    return _new(handle, type=type, shape=(rows, columns), leading=leading, count=1, stride=0)


def _new_preference(handle):
    return _new(handle, room=0, schemes=7, a=256, b=256, c=256, d=256)


def _setter(attributes):
    def set_attribute(handle, number, value, nbytes):
        name, size = attributes[number]
        setattr(_objects[handle], name, int.from_bytes(ctypes.string_at(value, size), "little"))
        return SUCCESS if nbytes == size else INVALID_VALUE

    return set_attribute


def _destroy(handle):
    del _objects[handle]
    return SUCCESS


def _heuristic(handle, *rest):
    """Two algorithms, which need all the alignment that was promised. No epilogue in float64."""
    (operation, *_, preference), (most, results, found) = map(_objects.get, rest[:6]), rest[6:]
    if preference.schemes != 2 or not preference.room:
        return INVALID_VALUE
    if operation.scale == 1 and operation.epilogue != 1:
        return _NOT_SUPPORTED
    found[0] = min(most, 2)
    records = machine.host_view(results, found[0] * _RESULT_BYTES).view(np.uint64).reshape(-1, 12)
    records[:] = 0
    records[:, :4] = preference.a, preference.b, preference.c, preference.d
    return SUCCESS


def _read(address, layout, flip, compute):
    shape, dtype = layout.shape[::-1] if flip else layout.shape, TYPES[layout.type, compute]
    return matrices_at(address, layout.leading, layout.stride, layout.count, *shape, flip, dtype)


def _matmul(handle, operation, alpha, *rest):
    operation, beta, (algorithm, workspace, room, stream) = _objects[operation], rest[4], rest[9:]
    starts, layouts = [rest[n] for n in (0, 2, 5, 7)], [_objects[rest[n]] for n in (1, 3, 6, 8)]
    alignments = machine.host_view(algorithm, 32).view(np.uint64).tolist()
    types = [layout.type for layout in layouts]
    fits = types[0] == types[1] and types[2] == types[3] and types[3] in (types[0], 0)
    is_aligned = not any(x % n for x, n in zip(starts, alignments, strict=True))
    if not (fits and is_aligned and machine.is_on_gpu(workspace, room)):
        return INVALID_VALUE
    flips = operation.flip_a, operation.flip_b, 0, 0
    a, b, c, d = map(_read, starts, layouts, flips, [operation.compute] * 4)
    wide = np.float64 if operation.scale == 1 else np.float32
    alpha, beta = (machine.host_view(x, wide().itemsize).view(wide)[0] for x in (alpha, beta))
    if any(x is None for x in (a, b, c, d)) or alpha != 1 or operation.epilogue not in (1, 4):
        return INVALID_VALUE
    if np.shares_memory(c, d) and (starts[2], c.strides) != (starts[3], d.strides):
        return INVALID_VALUE
    epilogue, rows, bias = operation.epilogue, d.shape[1], 0
    if epilogue & 4:
        bias = matrices_at(operation.bias, rows, 0, 1, rows, 1, False, d.dtype)
    if bias is None or any(np.may_share_memory(x, d) for x in (a, b, bias)):
        return INVALID_VALUE
    machine.calls["TF32 product" if operation.compute == 77 else "product"] += 1
    machine.calls["epilogue"] += bool(beta) or epilogue != 1

    def multiply():
        with np.errstate(all="ignore"):
            total = np.ascontiguousarray(a, wide) @ np.ascontiguousarray(b, wide) + bias
            d[...] = total + beta * c.astype(wide) if beta else total

    machine.streams[stream].enqueue(multiply)
    return SUCCESS


def library():
    new = POINTER(c_void_p)
    functions = {
        "Create": (_new, new),
        "MatmulDescCreate": (_new_operation, new, c_int, c_int),
        "MatrixLayoutCreate": (_new_layout, new, c_int, c_uint64, c_uint64, c_int64),
        "MatmulPreferenceCreate": (_new_preference, new),
        "MatmulAlgoGetHeuristic": (_heuristic, *[c_void_p] * 7, c_int, c_void_p, POINTER(c_int)),
        "Matmul": (_matmul, *[c_void_p] * 14, c_size_t, c_void_p),
    }
    for kind, attributes in _ATTRIBUTES.items():
        functions[f"{kind}SetAttribute"] = _setter(attributes), c_void_p, c_int, c_void_p, c_size_t
        functions[f"{kind}Destroy"] = _destroy, c_void_p
    made = {name: CFUNCTYPE(c_int, *types)(body) for name, (body, *types) in functions.items()}
    return SimpleNamespace(**{f"cublasLt{name}": function for name, function in made.items()})
