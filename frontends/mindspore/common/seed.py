"""The seed of a whole run."""

import os
import secrets

import numpy as np

from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.common.generator import Generator, default_generator
from gradloom.runtime.data import draws

_stream = default_generator._stream
_stream.restart(secrets.randbits(32))
_seeded_streams: dict[int, RandomStream] = {}
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Fix initial values, random ops, NumPy's global generator and the order of datasets."""
    global _seed
    _seed = checks.whole("seed", seed, 0)
    np.random.seed(_seed % 2**32)
    _stream.restart(_seed)
    default_generator._high_bits = _seed % 2**63 - _seed % 2**32
    for own_seed, stream in _seeded_streams.items():
        stream.restart(own_seed)
    # Imported late, because datasets would slow down `import mindspore`.
    from gradloom.frontends.mindspore.dataset import config

    config.set_seed(_seed)


def get_seed() -> int | None:
    return _seed


def manual_seed(seed: int) -> Generator:
    """As `set_seed`, and gives the default generator."""
    set_seed(seed)
    return default_generator


def seed() -> int:
    return default_generator.seed()


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    return default_generator.get_state()


def set_rng_state(state: Tensor) -> None:
    default_generator.set_state(state)


def _stream_for(seed: int | None = None, second: int = 0) -> RandomStream:
    """An op that is given a seed draws from that seed's stream; any other from the run's."""
    if not seed and not second:
        return _stream
    return _stream_named(str((seed or 0) * 1_000_003 + second))


def _get_graph_seed(op_seed: int | None, kernel_name: str) -> tuple[int, int]:
    """A primitive's two seeds. Two zeros mean the run's stream, which `set_seed` has fixed."""
    return (0, 0) if op_seed is None else (_seed or 0, checks.whole("seed", op_seed, 0))


def _streams() -> dict[str, RandomStream]:
    """By name: nothing for the run's own, and for the others their seed."""
    return {"": _stream, **{str(own_seed): x for own_seed, x in _seeded_streams.items()}}


def _stream_named(name: str) -> RandomStream:
    if not name:
        return _stream
    combined = int(name)
    if combined not in _seeded_streams:
        _seeded_streams[combined] = RandomStream(combined)
    return _seeded_streams[combined]


def _move_apart(key: int) -> None:
    for stream in _streams().values():
        stream.move_apart(key)


def _restart_if_unseeded() -> None:
    if _seed is None:
        _stream.restart(secrets.randbits(32))


draws.worker_hooks.append(_move_apart)
os.register_at_fork(after_in_child=_restart_if_unseeded)
