"""A file and the streams to take from it. A MinibatchSource opens them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradloom.frontends.cntk.io import transforms
from gradloom.frontends.cntk.io.streams import StreamDef, StreamInformation
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.runtime.data.readers.ctf import CtfFile
from gradloom.runtime.data.readers.ctf_text import Field
from gradloom.runtime.data.readers.map_file import MapFile
from gradloom.runtime.data.readers.mapped_images import ImageStreams, MappedImages
from gradloom.runtime.data.records import Records


class Layout(NamedTuple):
    shape: tuple[int, ...]
    is_sparse: bool


class Deserializer(ABC):
    def __init__(self, filename: str | os.PathLike[str], streams: Mapping[str, StreamDef]) -> None:
        if not isinstance(streams, Mapping) or not all(
            isinstance(stream, StreamDef) for stream in streams.values()
        ):
            raise bad_type(f"{type(self).__name__} needs StreamDefs(name=StreamDef(...), ...)")
        if not streams:
            raise bad_value(f"{type(self).__name__} needs at least one stream")
        self.path, self.streams = Path(filename), dict(streams)
        self.layouts = {name: self._layout(name, stream) for name, stream in streams.items()}

    def stream_infos(self) -> list[StreamInformation]:
        infos: list[StreamInformation] = []
        for name, (shape, is_sparse) in self.layouts.items():
            storage, counts = "sparse" if is_sparse else "dense", self.streams[name].defines_mb_size
            infos.append(StreamInformation(name, len(infos), storage, np.float32, shape, counts))
        return infos

    @abstractmethod
    def open(self) -> Records: ...

    @abstractmethod
    def _layout(self, name: str, stream: StreamDef) -> Layout: ...


class CTFDeserializer(Deserializer):
    def open(self) -> Records:
        fields = {
            name: Field(self.streams[name].stream_alias or name, layout.shape[0], layout.is_sparse)
            for name, layout in self.layouts.items()
        }
        return CtfFile(self.path, fields)

    def _layout(self, name: str, stream: StreamDef) -> Layout:
        if stream.transforms:
            raise bad_value(f"the stream '{name}' has transforms, which only images take")
        return Layout((_width(name, stream),), stream.is_sparse)


class ImageDeserializer(Deserializer):
    crop = staticmethod(transforms.crop)
    scale = staticmethod(transforms.scale)
    mean = staticmethod(transforms.mean)
    color = staticmethod(transforms.color)

    def __init__(self, filename: str | os.PathLike[str], streams: Mapping[str, StreamDef]) -> None:
        super().__init__(filename, streams)
        self._names = {stream.stream_alias: name for name, stream in streams.items()}
        if "image" not in self._names or len(self._names) < len(streams):
            raise bad_value("ImageDeserializer needs one 'image' field, and at most one 'label'")

    def open(self) -> Records:
        image, label = self._names["image"], self._names.get("label")
        steps = self.streams[image].transforms
        classes = None if label is None else self.layouts[label].shape[0]
        streams = ImageStreams(
            image,
            steps,
            is_grey=self.layouts[image].shape[0] == 1,
            views=max(
                (s.views for s in steps if isinstance(s, transforms.CropTransform)), default=1
            ),
            label=label,
            classes=classes or 0,
        )
        return MappedImages(MapFile(self.path, classes), streams)

    def _layout(self, name: str, stream: StreamDef) -> Layout:
        if stream.stream_alias == "label":
            return Layout((_width(name, stream),), is_sparse=True)
        if stream.stream_alias != "image":
            raise bad_value(
                f"a map file has fields 'image' and 'label', not {stream.stream_alias!r}"
            )
        shape = (3, -1, -1)
        for step in stream.transforms:
            if not isinstance(step, transforms.Transform):
                raise bad_type(f"expected one of cntk.io.transforms, not {type(step).__name__}")
            if isinstance(step, transforms.Scale):
                shape = (step.channels, step.height, step.width)
        return Layout(shape, is_sparse=False)


def _width(name: str, stream: StreamDef) -> int:
    if stream.dim is None:
        raise bad_value(f"the stream '{name}' needs a shape")
    return stream.dim
