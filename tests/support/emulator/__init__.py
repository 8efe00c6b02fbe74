"""Runs the CUDA device on a machine that has no GPU. It is a test aid, and never a user's device.

It stands in for CuPy, cuBLAS, cuDNN and NCCL, so all of Gradloom's own code runs unchanged.
Kernels are the same CUDA C, which NVRTC compiles for real GPUs and a C++ compiler for
`threads.cpp` to run.

    gradloom run --device cuda tests/support/emulator/run.py SCRIPT [ARG...]
"""

import os
import random
import sys

GPUS, NO_NCCL, MEMORY = "EMULATED_GPUS", "EMULATED_WITHOUT_NCCL", "EMULATED_BYTES"
"""Environment variables that shape the pretended machine."""
_luck = random.Random()


def on_a_real_gpu():
    """Set by `make test-gpu`, under which the same tests run without the emulator."""
    return bool(os.environ.get("TEST_ON_GPU"))


def launcher():
    """What goes before a script's name, for it to find the CUDA device."""
    return [] if on_a_real_gpu() else [os.path.join(os.path.dirname(__file__), "run.py")]


def install(setattr=setattr, setitem=dict.__setitem__):
    """Pass pytest's `monkeypatch` methods to have it undone."""
    from gradloom.runtime.comm.world import World
    from gradloom.runtime.devices.cuda import cublas, cudnn, nvrtc, tuner
    from support.emulator import blas, blas_lt, compiler, cupy, dnn

    _luck.seed(os.environ.get("PYTEST_CURRENT_TEST", ""))
    setitem(sys.modules, "cupy", cupy)
    setitem(sys.modules, "cupy.cuda", cupy.cuda)
    setattr(nvrtc, "compile_cubin", compiler.compile_for_both)
    setattr(
        cublas, "load_library", lambda name: {"cublas": blas, "cublasLt": blas_lt}[name].library()
    )
    setattr(cudnn, "is_installed", lambda: True)
    setattr(cudnn, "load_frontend", lambda: dnn)
    setattr(tuner, "race", _lottery)
    setattr(World, "finish", cupy.after_nccl(World.finish))


def _lottery(gpu, calls):
    """Times mean nothing here, and taking them is slow. This lets each candidate win at times."""
    return {name: 1 + _luck.random() for name in calls}
