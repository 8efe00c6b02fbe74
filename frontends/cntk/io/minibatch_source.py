"""The source that reads files."""

import copy
import enum
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk.core import Value
from gradloom.frontends.cntk.io.deserializers import CTFDeserializer, Deserializer, FileDeserializer
from gradloom.frontends.cntk.io.source_config import MinibatchSourceConfig
from gradloom.frontends.cntk.io.speech_deserializers import SpeechDeserializer, open_utterances
from gradloom.frontends.cntk.io.streams import (
    DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS,
    FULL_DATA_SWEEP,
    INFINITELY_REPEAT,
    HasStreams,
    MinibatchData,
    StreamConfiguration,
    StreamDef,
    StreamInformation,
    check_request,
)
from gradloom.frontends.cntk.io.user_deserializer import UserDeserializer, UserRecords
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.runtime.data.minibatches import Minibatch, Minibatches
from gradloom.runtime.data.records import Joined, Records
from gradloom.runtime.data.slots import STARTS, Slots
from gradloom.runtime.data.timeline import Cursor, MinibatchRequest, Rules
from gradloom.runtime.system import resources
from gradloom.runtime.system.job import current_job

_File = Deserializer | UserDeserializer
_MOST_WORKERS = 8


class TraceLevel(enum.IntEnum):
    """How much CNTK's readers log. These keep no log."""

    Error, Warning, Info = 0, 1, 2


class MinibatchSource(HasStreams):
    """The keyword-only arguments are those of releases before 2.0.

    With `distributed_after`, the source shares itself out by rank after that many samples.
    """

    infinitely_repeat, full_data_sweep = INFINITELY_REPEAT, FULL_DATA_SWEEP
    default_randomization_window_in_chunks = DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS

    def __init__(
        self,
        deserializers: _File | Sequence[_File],
        max_samples: int = INFINITELY_REPEAT,
        max_sweeps: int = INFINITELY_REPEAT,
        randomization_window_in_chunks: int = DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS,
        randomization_window_in_samples: int = 0,
        randomization_seed: int = 0,
        trace_level: TraceLevel | int = TraceLevel.Warning,
        multithreaded_deserializer: bool | None = None,
        frame_mode: bool = False,
        truncation_length: int = 0,
        randomize: bool = True,
        max_errors: int = 0,
        *,
        epoch_size: int | None = None,
        distributed_after: int = INFINITELY_REPEAT,
        randomization_window: int = 0,
    ) -> None:
        if isinstance(max_samples, bool):
            # `randomize` was once the second argument.
            randomize, max_samples = max_samples, INFINITELY_REPEAT
        config = MinibatchSourceConfig(_listed(deserializers), randomize=False)
        config.max_samples = max_samples if epoch_size is None else epoch_size
        config.max_sweeps, config.max_errors = max_sweeps, max_errors
        if randomize and (in_samples := randomization_window_in_samples or randomization_window):
            config.randomization_window_in_samples = in_samples
        elif randomize:
            config.randomization_window_in_chunks = randomization_window_in_chunks
        config.randomization_seed = randomization_seed
        config.is_frame_mode_enabled, config.truncation_length = frame_mode, truncation_length
        config.is_multithreaded.set(multithreaded_deserializer)
        self._configure(config, distributed_after)

    def _configure(self, config: MinibatchSourceConfig, distributed_after: int) -> None:
        config.validate()
        files = _listed(config.deserializers)
        self._distributed_after, self._frame_mode = distributed_after, config.is_frame_mode_enabled
        self._infos = _stream_infos(files)
        counted = [info.name for info in self._infos if info.m_defines_mb_size]
        if len(counted) > 1:
            raise bad_value(f"only one stream may define the minibatch size, not {counted}")
        records = _open(files, self._frame_mode)
        sweeps, samples = _limits(config.max_sweeps, config.max_samples)
        seed, window = int(config.randomization_seed) % 2**64, _window(records, config)
        rules = Rules(seed, window, sweeps, samples, next(iter(counted), None), config.max_errors)
        workers = 1 if config.is_multithreaded.value is False else resources.thread_count()
        self._minibatches = Minibatches(records, rules, min(workers, _MOST_WORKERS))
        self._slots = Slots(self._minibatches, int(config.truncation_length))
        self._is_infinite = sweeps == samples == math.inf

    def stream_infos(self) -> Sequence[StreamInformation]:
        return list(self._infos)

    def is_infinite(self) -> bool:
        return self._is_infinite

    @property
    def is_distributed(self) -> bool:
        """Whether the source now shares itself out without being asked."""
        return self._minibatches.cursor.samples >= self._distributed_after

    def next_minibatch(
        self,
        minibatch_size_in_samples: int,
        input_map: Mapping[Any, StreamInformation] | None = None,
        device: Any = None,
        num_data_partitions: int | None = None,
        partition_index: int | None = None,
    ) -> dict[Any, MinibatchData]:
        """The size is that of all partitions together. At the end of the data the result is {}."""
        size, parts, part = int(minibatch_size_in_samples), num_data_partitions, partition_index
        if parts in (None, 1) and self.is_distributed:
            parts, part = current_job().size, current_job().rank
        parts, part = 1 if parts is None else int(parts), int(part or 0)
        check_request(size, parts, part)
        wanted = input_map or {info: info for info in self._infos}
        for info in wanted.values():
            if not isinstance(info, StreamInformation):
                raise bad_type(f"input_map must lead to a source's streams, not to {info!r}")
        infos = {key: self.stream_info(info.name) for key, info in wanted.items()}
        taken = self._take(size, parts, part)
        if not taken.streams:
            return {}
        return {key: self._data(info.name, taken) for key, info in infos.items()}

    def _take(self, size: int, parts: int, part: int) -> Minibatch:
        count = size // (self._slots.length or 1)
        share = max(1, count // parts + (part < count % parts))
        if self._slots.length:
            return self._slots.take(share, parts, part)
        return self._minibatches.take(MinibatchRequest(share, parts, part))

    def get_checkpoint_state(self) -> dict[str, int]:
        cursor = self._minibatches.shared_cursor()
        return {"minibatchSourcePosition": cursor.samples, "sequences": cursor.sequences}

    def restore_from_checkpoint(self, checkpoint: Mapping[str, int]) -> None:
        if not isinstance(checkpoint, Mapping) or "minibatchSourcePosition" not in checkpoint:
            raise bad_value("expected a state from MinibatchSource.get_checkpoint_state()")
        samples = int(checkpoint["minibatchSourcePosition"])
        self._slots.clear()
        self._minibatches.seek(Cursor(int(checkpoint.get("sequences", samples)), samples))

    current_position = property(get_checkpoint_state, restore_from_checkpoint)

    def _data(self, name: str, taken: Minibatch) -> MinibatchData:
        steps = taken.streams[name]
        samples = len(steps.values)
        sequences = samples if steps.lengths is None else len(steps.lengths)
        if self._frame_mode and sequences != samples:
            raise bad_usage(f"frame_mode needs sequences of one step, but '{name}' has longer")
        value = Value.packed(steps.values, steps.lengths)
        if taken.follows is not None and (taken.follows != STARTS).any():
            value._follows = taken.follows
        return MinibatchData(value, sequences, samples, taken.ends_sweep)


def create_composite_minibatch_source(config: MinibatchSourceConfig) -> MinibatchSource:
    source = MinibatchSource.__new__(MinibatchSource)
    source._configure(config, INFINITELY_REPEAT)
    return source


def text_format_minibatch_source(
    path: str | os.PathLike[str],
    stream_configs: Sequence[StreamConfiguration],
    epoch_size: int = INFINITELY_REPEAT,
    randomize: bool = True,
) -> MinibatchSource:
    """The betas' way to read a CTF file."""
    if not all(isinstance(x, StreamConfiguration) for x in stream_configs):
        raise bad_type("stream_configs must be a list of StreamConfiguration")
    streams = {
        x.m_stream_name: StreamDef(
            x.m_stream_alias, x.m_dim, x.m_is_sparse, defines_mb_size=x.m_defines_mb_size
        )
        for x in stream_configs
    }
    return MinibatchSource(CTFDeserializer(path, streams), epoch_size, randomize=randomize)


def _limits(sweeps: int, samples: int) -> tuple[float, float]:
    if samples == FULL_DATA_SWEEP:
        return 1, math.inf
    return (
        math.inf if sweeps == INFINITELY_REPEAT else sweeps,
        math.inf if samples == INFINITELY_REPEAT else math.ceil(samples),
    )


def _listed(given: Any) -> list[_File]:
    files = list(given) if isinstance(given, list | tuple) else [given]
    if not files or not all(isinstance(file, _File) for file in files):
        raise bad_type("a MinibatchSource needs one or more deserializers, such as CTFDeserializer")
    return files


def _stream_infos(files: Sequence[_File]) -> list[StreamInformation]:
    infos: dict[str, StreamInformation] = {}
    for file in files:
        for info in map(copy.copy, file.stream_infos()):
            if info.name in infos:
                raise bad_value(f"two deserializers have a stream named '{info.name}'")
            info.m_id, infos[info.name] = len(infos), info
    return list(infos.values())


def _open(files: Sequence[_File], by_frame: bool) -> Records:
    speech = [file for file in files if isinstance(file, SpeechDeserializer)]
    opened: list[Records] = []
    for file in files:
        if isinstance(file, UserDeserializer):
            opened.append(UserRecords(file))
        elif isinstance(file, FileDeserializer):
            opened.append(file.open())
        elif file is speech[0]:
            opened.append(open_utterances(speech, by_frame))
    if len(opened) == 1:
        return opened[0]
    joined = Joined(opened)
    if joined.unmatched:
        notice(f"{joined.unmatched} sequences are skipped: they are not in all of {joined.name}")
    return joined


def _window(records: Records, config: MinibatchSourceConfig) -> int | None:
    chunks = int(config.randomization_window_in_chunks)
    if samples := config.randomization_window_in_samples:
        chunks = records.chunks_for(int(samples))
    return max(chunks, records.least_window) if chunks else None
