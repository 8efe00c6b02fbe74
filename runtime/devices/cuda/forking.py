"""A forked child cannot call CUDA, so a fork first brings home whatever only a GPU holds."""

import os
from contextlib import ExitStack

from gradloom.runtime.devices import may_use_cuda
from gradloom.runtime.devices.cuda.driver import Gpu
from gradloom.runtime.devices.cuda.kept_tensors import KeptTensors
from gradloom.runtime.state.state import State
from gradloom.runtime.system import forks

_gpus = dict[Gpu, KeptTensors]()
_locks = ExitStack()
"""Held across the fork, so that no run takes the state away again."""


def watch_forks(gpu: Gpu, kept: KeptTensors) -> None:
    _gpus[gpu] = kept


def _before() -> None:
    forks.COMPILING.acquire()  # First, as when a graph is loaded.
    if may_use_cuda():
        for gpu, kept in list(_gpus.items()):
            _locks.enter_context(gpu.lock)
            kept.bring_home()
        State.bring_all_home()


def _after() -> None:
    _locks.close()
    forks.COMPILING.release()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
