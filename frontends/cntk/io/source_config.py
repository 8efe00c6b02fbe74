"""A MinibatchSource's settings, under the names that CNTK's native layer gives them."""

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.cntk.io.deserializers import ImageDeserializer
from gradloom.frontends.cntk.io.streams import (
    DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS,
    INFINITELY_REPEAT,
)
from gradloom.frontends.common.script.location import bad_usage, bad_value


class _OptionalFlag:
    def __init__(self) -> None:
        self.value: bool | None = None

    def set(self, value: bool | None) -> None:
        self.value = value


class MinibatchSourceConfig:
    def __init__(self, deserializers: Sequence[Any], randomize: bool = True) -> None:
        self.deserializers = list(deserializers)
        self.max_samples = self.max_sweeps = INFINITELY_REPEAT
        self.randomization_window_in_chunks = DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS * randomize
        self.randomization_window_in_samples = self.randomization_seed = 0
        self.is_frame_mode_enabled, self.is_multithreaded = False, _OptionalFlag()
        self.truncation_length = self.max_errors = 0
        self.trace_level = 1

    def validate(self) -> None:
        if INFINITELY_REPEAT not in (self.max_samples, self.max_sweeps):
            raise bad_usage("a MinibatchSource takes max_samples or max_sweeps, not both")
        if self.randomization_window_in_chunks and self.randomization_window_in_samples:
            raise bad_usage("a MinibatchSource takes a window in chunks or in samples, not both")
        if self.truncation_length and self.is_frame_mode_enabled:
            raise bad_usage("a MinibatchSource takes truncation_length or frame_mode, not both")
        for name in ("truncation_length", "max_errors"):
            if getattr(self, name) < 0:
                raise bad_value(f"{name} cannot be negative, but is {getattr(self, name)}")


def to_dictionary(config: MinibatchSourceConfig) -> dict[str, Any]:
    """The settings as a BrainScript reader section would give them."""
    config.validate()
    window = config.randomization_window_in_samples or config.randomization_window_in_chunks
    threads = config.is_multithreaded.value
    if threads is None:
        threads = any(isinstance(file, ImageDeserializer) for file in config.deserializers)
    entries = {
        "deserializers": config.deserializers,
        "frameMode": config.is_frame_mode_enabled,
        "multiThreadedDeserialization": threads,
        "randomize": bool(window),
        "traceLevel": config.trace_level,
    }
    if window:
        entries["randomizationWindow"] = window
        entries["sampleBasedRandomizationWindow"] = bool(config.randomization_window_in_samples)
        entries["randomizationSeed"] = config.randomization_seed
    if config.truncation_length:
        entries |= {"truncated": True, "truncationLength": config.truncation_length}
    return entries
