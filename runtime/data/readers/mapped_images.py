"""The images of a map file or a Base64 file, decoded and transformed by workers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import DataError, GradloomError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data import draws
from gradloom.runtime.data.images.decode import decode_bytes
from gradloom.runtime.data.readers.base64_file import Base64File
from gradloom.runtime.data.readers.map_file import MapEntry, MapFile
from gradloom.runtime.data.records import (
    BadSequence,
    LoadedRecords,
    Pending,
    Records,
    Steps,
    Submit,
    numeric_id,
)
from gradloom.runtime.data.sparse import SparseArray

_IMAGES_PER_TASK = 16


@dataclass(frozen=True)
class ImageStreams:
    image: str
    transforms: Sequence[Callable[[Array, int], Array]] = ()
    """Each takes pixels of (height, width, channels), blue first, and the number of the view."""
    is_grey: bool = False
    views: int = 1
    """How many samples each image yields."""
    label: str | None = None
    classes: int = 0


class MappedImages(Records, LoadedRecords):
    """Images come as float32, channels first, and labels one-hot."""

    def __init__(self, file: MapFile | Base64File, streams: ImageStreams) -> None:
        self.name, self._file, self._streams = str(file.path), file, streams
        self.chunk_starts = np.array([0, len(file.entries) * streams.views])

    def ids(self) -> Array:
        ids = [
            place if entry.id is None else numeric_id(entry.id)
            for place, entry in enumerate(self._file.entries)
        ]
        return np.repeat(ids, self._streams.views)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        return self

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        samples = list(zip(keys, numbers.tolist(), strict=True))
        tasks = [
            submit(functools.partial(self._images, samples[start : start + _IMAGES_PER_TASK]))
            for start in range(0, len(samples), _IMAGES_PER_TASK)
        ]
        return lambda: self._gather(numbers, [image for task in tasks for image in task.result()])

    def _images(self, samples: Sequence[tuple[int, int]]) -> list[Array]:
        return [draws.call_with_key(key, self._image, number) for key, number in samples]

    def _image(self, number: int) -> Array:
        entry = self._entry(number)
        try:
            pixels = self._pixels(entry)
        except DataError as error:
            raise BadSequence(str(error)) from None
        try:
            for transform in self._streams.transforms:
                pixels = transform(pixels, number % self._streams.views)
            return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        except GradloomError as error:
            raise self._fault(entry, str(error)) from None
        except MemoryError:
            raise self._fault(entry, "the image does not fit in memory") from None

    def _pixels(self, entry: MapEntry) -> Array:
        content, upright = self._file.content(entry), self._file.is_turned_upright(entry)
        try:
            image, is_cut = decode_bytes(content, grey=self._streams.is_grey, upright=upright)
        except DataError as error:
            raise self._fault(entry, str(error)) from None
        if is_cut:
            notice(str(self._fault(entry, "the JPEG is cut short; the rest is filled in")))
        return np.atleast_3d(np.asarray(image))[..., ::-1]

    def _fault(self, entry: MapEntry, problem: str) -> DataError:
        return self._file.fault(entry.line, f"{entry.path}: {problem}" if entry.path else problem)

    def _gather(self, numbers: Array, images: Sequence[Array]) -> Mapping[str, Steps]:
        entries = [self._entry(number) for number in numbers.tolist()]
        for entry, image in zip(entries, images, strict=True):
            if image.shape != images[0].shape:
                raise self._file.fault(
                    entry.line,
                    f"expected an image of shape {images[0].shape} like the minibatch's first, "
                    f"not {image.shape}; scale the images to one size",
                )
        streams = {self._streams.image: Steps(np.array(images))}
        if self._streams.label is not None:
            labels = np.array([entry.label for entry in entries])
            streams[self._streams.label] = Steps(SparseArray.one_hot(labels, self._streams.classes))
        return streams

    def _entry(self, number: int) -> MapEntry:
        return self._file.entries[number // self._streams.views]
