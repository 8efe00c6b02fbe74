"""What describes a stream, and one stream's share of a minibatch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk import _data_types
from gradloom.frontends.cntk.core import Value
from gradloom.frontends.common.script.location import bad_usage, bad_value

T = TypeVar("T")

INFINITELY_REPEAT = INFINITE_SAMPLES = 2**64 - 1
FULL_DATA_SWEEP = 2**64 - 2
DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS = 128
_STORAGE = "dense", "sparse"
"""In the order of CNTK's numbers for them."""


class Named(dict[str, T]):
    """A dict whose entries are attributes too."""

    def __getattr__(self, name: str) -> T:
        if name not in self:
            raise AttributeError(f"there is no stream '{name}' among {list(self)}")
        return self[name]


class StreamDef(Mapping[str, Any]):
    """As in CNTK, the settings that it was given are its entries too."""

    # The values in pickles made before there were speech readers.
    scp: Any = None
    mlf: Any = None
    broadcast: Any = None
    context: tuple[int, int] | None = None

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
        self.dim = None if shape is None else math.prod(_as_shape(shape))
        if self.dim is not None and self.dim < 1:
            raise bad_value(f"a stream's shape must be positive, not {shape}")
        if (self.dim or 0) >= 2**31:
            raise bad_value(f"a stream's samples must have fewer than 2**31 elements, not {shape}")
        self.stream_alias, self.is_sparse = field, bool(is_sparse) or mlf is not None
        self.scp, self.mlf, self.broadcast = scp, mlf, broadcast
        self.context = None if context is None else _context(context)
        self.max_sequence_length = max_sequence_length
        self.transforms, self.defines_mb_size = list(transforms or ()), defines_mb_size

    def __getitem__(self, key: str) -> Any:
        return self._given()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given())

    def __len__(self) -> int:
        return len(self._given())

    def _given(self) -> dict[str, Any]:
        given = vars(self) | {"transforms": self.transforms or None}
        return {key: x for key, x in given.items() if x is not None or key == "stream_alias"}


def _context(given: Any) -> tuple[int, int]:
    sides = np.asarray(given)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 0:
        raise bad_value(f"context must be the frames to the (left, right), not {given!r}")
    return int(sides[0]), int(sides[1])


class StreamDefs(Named[StreamDef]):
    def updated_with(self, **more: StreamDef) -> "StreamDefs":
        return StreamDefs(self, **more)


class StreamConfiguration:
    """The betas' description of a stream in a CTF file."""

    def __init__(
        self,
        name: str,
        dim: int,
        is_sparse: bool = False,
        stream_alias: str = "",
        defines_mb_size: bool = False,
    ) -> None:
        self.m_stream_name, self.m_stream_alias = name, stream_alias
        self.m_dim, self.m_is_sparse, self.m_defines_mb_size = dim, is_sparse, defines_mb_size


class StreamInformation:
    """Compared by identity, because scripts give several streams one id."""

    m_is_binary = False

    def __init__(
        self,
        name: str,
        stream_id: int,
        storage_format: str,
        dtype: Any,
        shape: int | Sequence[int],
        defines_mb_size: bool = False,
    ) -> None:
        if storage_format not in _STORAGE:
            raise bad_value(f"storage_format must be 'dense' or 'sparse', not {storage_format!r}")
        self.name = self.m_name = name
        self.m_id, self.m_defines_mb_size = stream_id, defines_mb_size
        self.storage_format, self.dtype = storage_format, np.dtype(dtype)
        self.sample_shape = _as_shape(shape)

    @property
    def m_storage_format(self) -> int:
        return _STORAGE.index(self.storage_format)

    @property
    def m_element_type(self) -> int:
        return _data_types.type_number(self.dtype)

    @property
    def m_sample_layout(self) -> "_SampleLayout":
        return _SampleLayout(self.sample_shape)

    def __repr__(self) -> str:
        return f"{self.name}([{' x '.join(map(str, self.sample_shape))}])"

    as_string = __repr__


class _SampleLayout(tuple[int, ...]):
    def dimensions(self) -> tuple[int, ...]:
        return tuple(self)

    def rank(self) -> int:
        return len(self)

    def total_size(self) -> int:
        return math.prod(self)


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
    def number_of_sequences(self) -> int:
        return self.num_sequences

    @property
    def number_of_samples(self) -> int:
        return self.num_samples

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

    def __repr__(self) -> str:
        counts = f"samples={self.num_samples}, seqs={self.num_sequences}"
        return f"MinibatchData(data={self.data!r}, {counts})"

    as_string = __repr__


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(int(size) for size in np.atleast_1d(shape))


def check_request(samples: int, parts: int, part: int) -> None:
    if samples < 1:
        raise bad_value(f"a minibatch needs at least one sample, not {samples}")
    if not 0 <= part < parts:
        raise bad_value(f"there is no partition {part} among {parts}")
