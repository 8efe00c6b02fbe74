"""The part of cuDNN's frontend that Gradloom calls, with checks of strides, alignment and order."""

from enum import Enum
from types import SimpleNamespace

import numpy as np
from ml_dtypes import bfloat16

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType
from support.emulator import machine

data_type = SimpleNamespace(HALF=np.float16, BFLOAT16=bfloat16, FLOAT=np.float32)
heur_mode = Enum("heur_mode", "A FALLBACK")
behavior_note = Enum("behavior_note", "RUNTIME_COMPILATION")
numerical_note = Enum(
    "numerical_note",
    "TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION FFT NONDETERMINISTIC WINOGRAD",
)
_PLANS = {
    "atomic": ({numerical_note.NONDETERMINISTIC}, 0),
    "winograd": ({numerical_note.WINOGRAD}, 0),
    "greedy": (set(), 1 << 40),
    "tensor core": ({numerical_note.TENSOR_CORE}, 0),
    "plain": (set(), 4096),
}
"""Each one's notes, and its bytes of workspace."""


class cudnnGraphNotSupportedError(Exception):
    pass


def backend_version():
    return 91900


def create_handle():
    return SimpleNamespace(stream=None)


def set_stream(handle, stream):
    handle.stream = machine.streams[stream]


class _Tensor:
    def __init__(self, dim=None, stride=None, dtype=None):
        self.dim, self.stride, self.dtype, self.is_output = dim, stride, dtype, False

    def set_output(self, is_output):
        self.is_output = is_output
        return self

    def set_dim(self, dim):
        self.dim = dim
        return self

    def set_stride(self, stride):
        self.stride = stride
        return self

    def set_data_type(self, dtype):
        self.dtype = dtype
        return self

    @property
    def type(self):
        assert all(type(n) is int and n > 0 for n in (*self.dim, *self.stride))
        return TensorType(DType.of(np.dtype(self.dtype)), tuple(self.dim))

    def at(self, address):
        size = np.dtype(self.dtype).itemsize
        last = sum((n - 1) * step for n, step in zip(self.dim, self.stride, strict=True))
        nbytes, strides = size * (last + 1), [size * step for step in self.stride]
        assert type(address) is int and address % 16 == 0 and machine.is_on_gpu(address, nbytes)
        return np.ndarray(self.dim, self.dtype, machine.host_view(address, nbytes), 0, strides)


class pygraph:
    """One convolution or attention. As with some real engines, float32 needs even padding."""

    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        assert intermediate_data_type is compute_data_type is np.float32 and handle.stream
        self._dtype, self._stage, self._barred, self._built = io_data_type, 0, set(), set()

    def tensor(self, *, dim, stride, data_type):
        return _Tensor(dim, stride, data_type)

    def sdpa(self, q, k, v, *, generate_stats, attn_scale, use_causal_mask):
        assert generate_stats
        return self._attention(ops.Attention(attn_scale, use_causal_mask), [q, k, v], 2)

    def sdpa_backward(self, *operands, use_deterministic_algorithm, attn_scale, use_causal_mask):
        assert use_deterministic_algorithm
        return self._attention(ops.AttentionGrad(attn_scale, use_causal_mask), operands, 3)

    def _attention(self, op, operands, count):
        self._op, self._kind = op, None
        self._operands, self._results = operands, [_Tensor() for _ in range(count)]
        return self._results

    def conv_fprop(self, image, weight, **window):
        return self._convolution(ops.Conv, window, image, weight)

    def conv_dgrad(self, loss, filter, **window):
        return self._convolution(ops.ConvGradInput, window, loss, filter)

    def conv_wgrad(self, image, loss, **window):
        return self._convolution(ops.ConvGradFilter, window, image, loss)

    def _convolution(self, kind, window, *operands):
        self._kind, self._window = kind, window
        self._operands, self._results = operands, [_Tensor()]
        return self._results[0]

    def _advance(self, stage):
        assert self._stage == stage - 1, "a graph's calls are out of order"
        self._stage = stage

    def validate(self):
        self._advance(1)
        (self._validate_convolution if self._kind else self._validate_attention)()
        inferred = self._op.result_types([x.type for x in self._operands])
        assert list(inferred) == [x.type for x in self._results]
        assert all(x.is_output for x in self._results) and self._operands[0].dtype is self._dtype

    def _validate_attention(self):
        assert self._dtype is not np.float32
        for x in (*self._operands, *self._results):
            is_aligned = all(n % 8 == 0 for n in (x.dim[3], *x.stride[:3]))
            assert x.stride[3] == 1 and (is_aligned or x.dtype is np.float32)

    def _validate_convolution(self):
        (first, second), (made,), window = self._operands, self._results, self._window
        for tensor in (first, second, made):
            _, channels, height, width = tensor.dim
            assert tensor.stride == [height * width * channels, 1, width * channels, channels]
        image, filter, more = {
            ops.Conv: (first, second, {}),
            ops.ConvGradInput: (made, second, {"size": tuple(made.dim[2:])}),
            ops.ConvGradFilter: (first, made, {"kernel": tuple(made.dim[2:])}),
        }[self._kind]
        padding = tuple(zip(window["pre_padding"], window["post_padding"], strict=True))
        geometry = tuple(window["stride"]), padding, tuple(window["dilation"])
        self._op = self._kind(*geometry, image.dim[1] // filter.dim[1], **more)

    def build_operation_graph(self):
        self._advance(2)

    def create_execution_plans(self, modes):
        self._advance(3)
        if self._dtype is np.float32 and any(before != after for before, after in self._op.padding):
            raise cudnnGraphNotSupportedError("no engine takes uneven padding")

    def deselect_numeric_notes(self, notes):
        assert self._stage == 3 and not self._built
        self._barred.update(notes)

    deselect_behavior_notes = deselect_numeric_notes

    def get_execution_plan_count(self):
        return len(_PLANS)

    def get_plan_name_at_index(self, index):
        return list(_PLANS)[index]

    def build_plan_at_index(self, index):
        assert self._stage == 3 and machine.current[-1].captured is None
        if list(_PLANS.values())[index][0] & self._barred:
            raise cudnnGraphNotSupportedError("Deselecting execution plan")
        self._built.add(index)

    def get_workspace_size_plan_at_index(self, index):
        assert index in self._built
        if not isinstance(self._op, ops.AttentionGrad):
            return list(_PLANS.values())[index][1]
        # As cuDNN 9.19 asks for an H100.
        (batch, heads, rows, _), columns = self._operands[0].dim, self._operands[1].dim[2]
        tiles = -(-rows // 64) * -(-columns // 128)
        return batch * heads * (tiles * 64 * 128 * 2 + 4 * rows) + 256

    def execute_plan_at_index(self, addresses, workspace, index, *, handle):
        name, nbytes = list(_PLANS)[index], self.get_workspace_size_plan_at_index(index)
        assert name not in ("atomic", "winograd")
        assert workspace % 256 == 0 and machine.is_on_gpu(workspace, nbytes)
        operands, results = (
            [x.at(addresses[x]) for x in y] for y in (self._operands, self._results)
        )
        scratch = machine.host_view(workspace, nbytes)
        assert not any(np.may_share_memory(x, y) for x in operands for y in (*results, scratch))
        assert not any(np.may_share_memory(x, scratch) for x in results)
        is_tf32 = name == "tensor core" and self._dtype is np.float32
        machine.calls["TF32 " * is_tf32 + ("convolution" if self._kind else "attention")] += 1

        def compute():
            scratch[:] = 255
            with np.errstate(all="ignore"):
                found = self._op.evaluate(None, operands, None)
            for result, array in zip(results, found, strict=True):
                result[...] = array

        handle.stream.enqueue(compute)
