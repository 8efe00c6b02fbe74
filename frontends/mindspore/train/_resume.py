"""The `.resume` file: what a run needs to go on exactly, and a `.ckpt` cannot hold.

Two files cannot be replaced at once. So each record names its checkpoint by a checksum, and the new
record is written first, together with that of the file which is about to be replaced.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.frontends.mindspore.common import seed
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import FakeQuantWithMinMax
from gradloom.frontends.mindspore.nn.optim.optimizer import Optimizer
from gradloom.frontends.mindspore.train._ckpt_format import CheckpointError
from gradloom.frontends.mindspore.train._ckpt_keys import saved_keys
from gradloom.runtime.system.files import write_atomically
from gradloom.runtime.system.job import current_job

_FORMAT, _VERSION = "gradloom-resume", 1


@dataclass
class Position:
    """How far a call of `Model.train` has come."""

    batches: int = 0
    """Since its dataset's first pass began."""
    epoch: int = 0
    """The one that is under way, or has just ended."""
    step: int = 0
    """How many steps of that epoch are done, or 0 if all are."""


@dataclass
class ResumeRecord:
    checksum: int
    rank: int
    delays: dict[str, int]
    """Each quantizer's count of calls, by the checkpoint's key for its `minq`."""
    random: dict[str, list[int]]
    """Each stream's seed and count of draws."""
    position: Position


def sidecar_of(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".resume")


def _of_kind(network: Cell, kind: type[Any]) -> list[Any]:
    return [cell for _, cell in network.cells_and_names() if isinstance(cell, kind)]


def _delayed(network: Cell) -> list[FakeQuantWithMinMax]:
    return [cell for cell in _of_kind(network, FakeQuantWithMinMax) if cell.quant_delay]


def save_beside(checkpoint: Path, saved: Any, checksum: int) -> None:
    """Call this just before the new checkpoint takes its name. Plain weights need no record."""
    if not isinstance(saved, Cell) or not (_delayed(saved) or _of_kind(saved, Optimizer)):
        return
    keys = saved_keys(list(saved.get_parameters()))
    delays = {keys[id(cell.minq)]: int(cell._calls.read()) for cell in _delayed(saved)}
    random = {name: list(stream.position()) for name, stream in seed._streams().items()}
    positions = (vars(optimizer).get("_position") for optimizer in _of_kind(saved, Optimizer))
    position = next(filter(None, positions), Position())
    records = [ResumeRecord(checksum, current_job().rank, delays, random, position)]
    with suppress(CheckpointError):
        records += filter(None, [Sidecar(checkpoint).matching() if checkpoint.exists() else None])
    content = {"format": _FORMAT, "version": _VERSION, "records": list(map(asdict, records))}
    write_atomically(sidecar_of(checkpoint), json.dumps(content).encode())


class Sidecar:
    """That of a checkpoint which is being loaded. It is read only if it turns out to be needed."""

    def __init__(self, checkpoint: Path) -> None:
        self._checkpoint, self._path = checkpoint.absolute(), sidecar_of(checkpoint).absolute()

    def matching(self) -> ResumeRecord | None:
        try:
            records = _parsed(self._path.read_bytes(), self._path)
            with self._checkpoint.open("rb") as file:
                checksum = 0
                while piece := file.read(1 << 20):
                    checksum = zlib.crc32(piece, checksum)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise CheckpointError(f"cannot read {error.filename}: {error.strerror}") from None
        return next((record for record in records if record.checksum == checksum), None)

    @cached_property
    def record(self) -> ResumeRecord | None:
        record = self.matching()
        if record is None and self._path.exists():
            notice(f"{self._path} is ignored: it was saved with another {self._checkpoint.name}")
        return record


def _parsed(data: bytes, path: Path) -> list[ResumeRecord]:
    try:
        content = json.loads(data)
        if content["format"] == _FORMAT and content["version"] > _VERSION:
            version = f"{content['version']!s:.20}"
            fault = f"has version {version}, and this Gradloom reads up to {_VERSION}"
        else:
            return [_record(**fields) for fields in content["records"]]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        fault = "is damaged"
    raise CheckpointError(f"{path} {fault}. Without it, the checkpoint loads but resumes inexactly")


def _record(position: Mapping[str, int], **fields: Any) -> ResumeRecord:
    record = ResumeRecord(position=Position(**position), **fields)
    numbers = [*record.delays.values(), *position.values()]
    for name, (start, draws) in record.random.items():
        numbers += [abs(int(name or 0)), start, draws]
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise ValueError
    return record


def restorers(network: Cell, loaded: Mapping[int, Any]) -> list[Callable[[], None]]:
    """What to call once the values are loaded. `loaded` has them by the id of their parameter."""
    actions: list[Callable[[], None]] = []
    for cell in _delayed(network):
        record = _record_of(source := loaded.get(id(cell.minq)))
        if record and source is not None and source.name in record.delays:
            calls = np.array(min(record.delays[source.name], 2**31 - 1), np.int32)
            actions.append(partial(cell._calls.write, calls))
    # Whoever loads an optimizer's state means to go on. Loading only weights starts a new run.
    for optimizer in _of_kind(network, Optimizer):
        sources = [loaded.get(id(parameter)) for parameter in optimizer.get_parameters()]
        if all(x is not None for x in sources) and (record := _record_of(sources[0])):
            actions.append(partial(_resume, optimizer, record))
    return actions


def _record_of(source: Any) -> ResumeRecord | None:
    sidecar = getattr(source, "_sidecar", None)
    return sidecar.record if sidecar else None


def _resume(optimizer: Optimizer, record: ResumeRecord) -> None:
    for name, (start, draws) in record.random.items():
        stream = seed._stream_named(name)
        # Ranks draw equally often, but another's seed would give both the same numbers.
        stream.seek(start if record.rank == current_job().rank else stream.position()[0], draws)
    vars(optimizer).update(_resumed=record, _position=record.position)


def own_point(network: Cell) -> str:
    """Where training is about to go on from, if this very rank saved that."""
    loaded = (vars(optimizer).get("_resumed") for optimizer in _of_kind(network, Optimizer))
    own = (record for record in loaded if record and record.rank == current_job().rank)
    return next((str(record.position) for record in own), "")


def starting_position(network: Cell, initial_epoch: int, epoch_size: int) -> Position:
    """For a call of `Model.train`, which moves it on. Checkpoints of the network then save it."""
    optimizers = _of_kind(network, Optimizer)
    loaded = [vars(optimizer).pop("_resumed", None) for optimizer in optimizers]
    start = next((replace(record.position) for record in loaded if record), Position())
    if start.step >= epoch_size or (start.step and initial_epoch == start.epoch):
        # The script counts the epoch that was under way as done.
        start.batches, start.step = start.batches + max(epoch_size - start.step, 0), 0
    for optimizer in optimizers:
        vars(optimizer)["_position"] = start
    return start
