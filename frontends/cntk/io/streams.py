"""What describes a stream, and one stream's share of a minibatch."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.core import Value
from gradloom.frontends.common.script.location import bad_usage, bad_value, unsupported

T = TypeVar("T")

INFINITELY_REPEAT = INFINITE_SAMPLES = 2**64 - 1
FULL_DATA_SWEEP = 2**64 - 2
DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS = 128


class Named(dict[str, T]):
    """A dict whose entries are attributes too."""

    def __getattr__(self, name: str) -> T:
        if name not in self:
            raise AttributeError(f"there is no stream '{name}' among {list(self)}")
        return self[name]


class StreamDef:
    def __init__(
        self,
        field: str | None = None,
        shape: int | Sequence[int] | None = None,
        is_sparse: bool = False,
        transforms: Sequence[Any] | None = None,
        context: Any = None,
        scp: Any = None,
        mlf: Any = None,
        broadcast: Any = None,
        defines_mb_size: bool = False,
        max_sequence_length: int = 65535,
    ) -> None:
        for_speech = {"context": context, "scp": scp, "mlf": mlf, "broadcast": broadcast}
        for name, value in for_speech.items():
            if value is not None:
                raise unsupported(f"StreamDef({name}=...), which is for speech files")
        if max_sequence_length != 65535:
            raise unsupported("StreamDef(max_sequence_length=...), which is for speech files")
        self.dim = None if shape is None else math.prod(_as_shape(shape))
        if self.dim is not None and self.dim < 1:
            raise bad_value(f"a stream's shape must be positive, not {shape}")
        if (self.dim or 0) >= 2**31:
            raise bad_value(f"a stream's samples must have fewer than 2**31 elements, not {shape}")
        self.stream_alias, self.is_sparse = field, bool(is_sparse)
        self.transforms, self.defines_mb_size = list(transforms or ()), defines_mb_size


class StreamDefs(Named[StreamDef]):
    pass


class StreamInformation:
    """Compared by identity, because scripts give several streams one id."""

    def __init__(
        self,
        name: str,
        stream_id: int,
        storage_format: str,
        dtype: Any,
        shape: int | Sequence[int],
        defines_mb_size: bool = False,
    ) -> None:
        if storage_format not in ("dense", "sparse"):
            raise bad_value(f"storage_format must be 'dense' or 'sparse', not {storage_format!r}")
        self.name = self.m_name = name
        self.m_id, self.m_defines_mb_size = stream_id, defines_mb_size
        self.storage_format, self.dtype = storage_format, np.dtype(dtype)
        self.sample_shape = _as_shape(shape)

    def __repr__(self) -> str:
        return f"{self.name}({list(self.sample_shape)})"


class HasStreams:
    """The ways to look up a source's streams."""

    def stream_infos(self) -> Sequence[StreamInformation]:
        raise bad_usage(f"{type(self).__name__} must define stream_infos()")

    def stream_info(self, name: str) -> StreamInformation:
        for info in self.stream_infos():
            if info.m_name == name:
                return info
        names = [info.m_name for info in self.stream_infos()]
        raise bad_usage(f"there is no stream '{name}' among {names}")

    def __getitem__(self, name: str) -> StreamInformation:
        return self.stream_info(name)

    @property
    def streams(self) -> Named[StreamInformation]:
        # A script's own source may have stored something under this name.
        stored: Named[StreamInformation] | None = vars(self).get("streams")
        return stored or Named({info.m_name: info for info in self.stream_infos()})

    @streams.setter
    def streams(self, streams: Named[StreamInformation]) -> None:
        vars(self)["streams"] = streams


class MinibatchData:
    def __init__(self, value: Value, num_sequences: int, num_samples: int, sweep_end: bool) -> None:
        self.data = self.value = value
        self.num_sequences, self.num_samples = num_sequences, num_samples
        self.end_of_sweep = self.sweep_end = bool(sweep_end)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def is_sparse(self) -> bool:
        return bool(self.data.is_sparse)

    @property
    def mask(self) -> Array:
        return self.data.mask

    def asarray(self) -> Any:
        return self.data.asarray()

    def as_sequences(self, variable: Any = None) -> Any:
        return self.data.as_sequences(variable)

    def __len__(self) -> int:
        return self.num_sequences


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(int(size) for size in np.atleast_1d(shape))


def check_request(samples: int, parts: int, part: int) -> None:
    if samples < 1:
        raise bad_value(f"a minibatch needs at least one sample, not {samples}")
    if not 0 <= part < parts:
        raise bad_value(f"there is no partition {part} among {parts}")
