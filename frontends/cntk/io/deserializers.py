"""A file and the streams to take from it. A MinibatchSource opens them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.frontends.cntk.io import transforms
from gradloom.frontends.cntk.io.streams import StreamDef, StreamInformation
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.runtime.data.readers.base64_file import Base64File
from gradloom.runtime.data.readers.cbf import CbfFile
from gradloom.runtime.data.readers.ctf import CtfFile
from gradloom.runtime.data.readers.ctf_text import Field
from gradloom.runtime.data.readers.map_file import MapFile
from gradloom.runtime.data.readers.mapped_images import ImageStreams, MappedImages
from gradloom.runtime.data.records import Records

_OPTIONAL = "transforms", "context", "scp", "mlf", "broadcast"
_TUNING = "cacheIndex", "chunkSizeInBytes", "keepDataInMemory", "traceLevel", "verbosity"
"""Switches that change how fast CNTK reads or how much it logs, and never the data."""


class Layout(NamedTuple):
    shape: tuple[int, ...]
    is_sparse: bool


class Deserializer(ABC):
    """In CNTK it is a dictionary, in which scripts set the switches that have no argument."""

    kind: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ()
    """Which of a StreamDef's optional arguments mean something here."""
    _switch_names: ClassVar[tuple[str, ...]] = ()
    _switches: Mapping[str, Any] = {}

    def __init__(self, streams: Mapping[str, StreamDef], *, may_be_empty: bool = False) -> None:
        own = type(self).__name__
        if not isinstance(streams, Mapping) or not all(
            isinstance(stream, StreamDef) for stream in streams.values()
        ):
            raise bad_type(f"{own} needs StreamDefs(name=StreamDef(...), ...)")
        if not (streams or may_be_empty):
            raise bad_value(f"{own} needs at least one stream")
        for name, stream in streams.items():
            if extra := [x for x in _OPTIONAL if x not in self.takes and getattr(stream, x)]:
                raise bad_value(f"the stream '{name}' has {extra[0]}, which {own} does not take")
        self.streams = dict(streams)

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in (*self._switch_names, *_TUNING):
            raise unsupported(f"setting {key!r} in a {type(self).__name__}")
        self._switches = {**self._switches, key: value}

    @abstractmethod
    def layouts(self) -> dict[str, Layout]: ...

    def stream_infos(self) -> list[StreamInformation]:
        infos: list[StreamInformation] = []
        for name, (shape, is_sparse) in self.layouts().items():
            storage, counts = "sparse" if is_sparse else "dense", self._defines_size(name)
            infos.append(StreamInformation(name, len(infos), storage, np.float32, shape, counts))
        return infos

    def _defines_size(self, name: str) -> bool:
        return self.streams[name].defines_mb_size

    def _entries(self) -> dict[str, Any]:
        return {"type": self.kind, **self._switches}

    def _is_on(self, switch: str, default: bool = False) -> bool:
        return str(self._switches.get(switch, default)).lower() in ("true", "t", "1")


class FileDeserializer(Deserializer):
    """All of its streams are in one file."""

    path: Path

    @abstractmethod
    def open(self) -> Records: ...

    def _entries(self) -> dict[str, Any]:
        return super()._entries() | {"file": str(self.path)}


class CTFDeserializer(FileDeserializer):
    kind, _switch_names = "CNTKTextFormatDeserializer", ("skipSequenceIds",)

    def __init__(self, filename: str | os.PathLike[str], streams: Mapping[str, StreamDef]) -> None:
        super().__init__(streams)
        self.path = Path(filename)
        for name, stream in streams.items():
            declared_width(name, stream)

    def open(self) -> Records:
        fields = {
            name: Field(self.streams[name].stream_alias or name, layout.shape[0], layout.is_sparse)
            for name, layout in self.layouts().items()
        }
        return CtfFile(self.path, fields, skips_ids=self._is_on("skipSequenceIds"))

    def layouts(self) -> dict[str, Layout]:
        streams = self.streams.items()
        return {name: Layout((declared_width(name, x),), x.is_sparse) for name, x in streams}


class CBFDeserializer(FileDeserializer):
    """It gives all of the file's streams, as the file describes them. `streams` renames some."""

    kind = "CNTKBinaryFormatDeserializer"

    def __init__(
        self, filename: str | os.PathLike[str], streams: Mapping[str, StreamDef] | None = None
    ) -> None:
        super().__init__(streams or {}, may_be_empty=True)
        self.path = Path(filename)
        if any(stream.defines_mb_size for stream in self.streams.values()):
            notice("defines_mb_size has no effect in a CBFDeserializer, as in CNTK")

    def open(self) -> CbfFile:
        renamed = {x.stream_alias: name for name, x in self.streams.items() if x.stream_alias}
        file = CbfFile(self.path, renamed)
        names = [stream.name for stream in file.streams]
        if len(set(names)) < len(names):
            raise DataError(f"{self.path}: two streams would have one name, among {names!s:.400}")
        for name, stream in self.streams.items():
            if name not in names:
                wanted = stream.stream_alias or name
                raise DataError(f"{self.path} has no stream '{wanted}', only {names!s:.400}")
        return file

    def layouts(self) -> dict[str, Layout]:
        return {x.name: Layout((x.width,), x.is_sparse) for x in self.open().streams}

    def _defines_size(self, name: str) -> bool:
        return False


class ImageDeserializer(FileDeserializer):
    kind, takes = "ImageDeserializer", ("transforms",)
    _switch_names = "grayscale", "multiViewCrop"
    _index: ClassVar[type[MapFile | Base64File]] = MapFile

    crop = staticmethod(transforms.crop)
    scale = staticmethod(transforms.scale)
    mean = staticmethod(transforms.mean)
    color = staticmethod(transforms.color)

    def __init__(self, filename: str | os.PathLike[str], streams: Mapping[str, StreamDef]) -> None:
        super().__init__(streams)
        self.path = Path(filename)
        self._names = {stream.stream_alias: name for name, stream in streams.items()}
        if len(self._names) < len(self.layouts()) or "image" not in self._names:
            raise bad_value(f"{self.kind} needs one 'image' field, and at most one 'label'")

    def open(self) -> Records:
        image, label = self._names["image"], self._names.get("label")
        steps = self.streams[image].transforms
        for step in steps:
            step.prepare()
        classes = None if label is None else self.layouts()[label].shape[0]
        has_views = any(isinstance(x, transforms.CropTransform) and x.views > 1 for x in steps)
        streams = ImageStreams(
            image,
            steps,
            is_grey=self.layouts()[image].shape[0] == 1,
            views=transforms.VIEWS if self._is_on("multiViewCrop", has_views) else 1,
            label=label,
            classes=classes or 0,
        )
        return MappedImages(self._index(self.path, classes), streams)

    def layouts(self) -> dict[str, Layout]:
        return {name: self._layout(name, stream) for name, stream in self.streams.items()}

    def _layout(self, name: str, stream: StreamDef) -> Layout:
        if stream.stream_alias == "label":
            return Layout((declared_width(name, stream),), is_sparse=True)
        if stream.stream_alias != "image":
            raise bad_value(
                f"{self.kind} has the fields 'image' and 'label', not {stream.stream_alias!r}"
            )
        is_grey = self._is_on("grayscale")
        shape = (1 if is_grey else 3, -1, -1)
        for step in stream.transforms:
            if not isinstance(step, transforms.Transform):
                raise bad_type(f"expected one of cntk.io.transforms, not {type(step).__name__}")
            if isinstance(step, transforms.Scale):
                shape = (step.channels, step.height, step.width)
        if is_grey and shape[0] != 1:
            raise bad_value(f"'grayscale' gives one channel, but scale asks for {shape[0]}")
        return Layout(shape, is_sparse=False)

    def _entries(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for name, stream in self.streams.items():
            if stream.stream_alias == "label":
                inputs[name] = {"labelDim": stream.dim}
            else:
                steps = [step.entries() for step in stream.transforms]
                inputs[name] = {"transforms": [*steps, {"type": "Transpose"}]}
        return super()._entries() | {"input": inputs}


class Base64ImageDeserializer(ImageDeserializer):
    kind, _index = "Base64ImageDeserializer", Base64File


def declared_width(name: str, stream: StreamDef) -> int:
    if stream.dim is None:
        raise bad_value(f"the stream '{name}' needs a shape")
    return stream.dim
