"""The emulator has CUDA's semantics, and notices the faults that it is there to notice."""

import numpy as np
import pytest
from support.emulator import machine
from support.emulator.compiler import KernelFault, Module, compile_for_host

BODIES = {
    "reverse": "s[t] = x[i]; __syncthreads(); x[i] = s[63 - t];",
    "racy": "s[t] = x[i]; x[i] = s[63 - t];",
    "swap": "x[i] = __shfl_xor_sync(0xffffffffu, x[i], 16);",
    "count": "atomicAdd(&x[0], n);",
    "past_the_end": "x[i + 1] = 0;",
    "before_the_start": "x[i] = x[i - 1];",
    "past_shared": "s[t + n] = 0; __syncthreads(); x[i] = s[t];",
    "half_a_barrier": "if (t < 32) __syncthreads();",
    "half_a_shuffle": "if (t % 2) x[i] = __shfl_xor_sync(0xffffffffu, t, 2);",
}
KERNEL = """extern "C" __global__ void /* 64 threads */
{}(Memory<int> x, int n) {{
  __shared__ int s[64]; int t = threadIdx.x, i = blockIdx.x * 64 + t; {}
}}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulator") / "kernels.so"
    path.write_bytes(compile_for_host("".join(KERNEL.format(*x) for x in BODIES.items())))
    module = Module(str(path))

    def run(name, n=np.int32(1)):  # noqa: B008
        x = np.arange(128, dtype=np.int32)
        module.prepare(name, 2, 64, [machine.DeviceBytes(x.view(np.uint8)), n])()
        return x.tolist()

    return run


def test_barriers_shuffles_and_atomics(run):
    assert run("reverse") == [n ^ 63 for n in range(128)] != run("racy")
    assert run("swap") == [n ^ 16 for n in range(128)]
    assert run("count")[0] == 128


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("past_the_end", "element 128 is outside a buffer of 128"),
        ("before_the_start", "element -1 is outside"),
        ("past_shared", "outside a shared or local array"),
        ("half_a_barrier", "only some threads"),
        ("half_a_shuffle", "only some threads"),
    ],
)
def test_a_fault_is_reported(run, name, fault):
    with pytest.raises(KernelFault, match=fault):
        run(name)
    assert run("reverse")[0] == 63


def test_an_argument_of_another_type_is_refused(run):
    with pytest.raises(AssertionError, match="for int"):
        run("count", np.int64(1))


def test_a_stream_runs_only_as_far_as_something_waits():
    first, second, event, done = machine.Stream(True), machine.Stream(True), machine.Event(), []
    first.enqueue(lambda: done.append("before"))
    event.record(first)
    first.enqueue(lambda: done.append("after"))
    second.wait_event(event)
    assert done == []
    second.synchronize()
    assert done == ["before"]
