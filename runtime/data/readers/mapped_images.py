"""The images of a map file, decoded and transformed by workers."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array
from gradloom.runtime.data import draws
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.readers.map_file import MapEntry, MapFile
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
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

    def __init__(self, file: MapFile, streams: ImageStreams) -> None:
        self.name, self._file, self._streams = str(file.path), file, streams
        self.chunk_starts = np.array([0, len(file.entries) * streams.views])

    def ids(self) -> Array:
        ids = [_numeric(entry.id, place) for place, entry in enumerate(self._file.entries)]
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
        content = self._file.content(entry)
        try:
            image = decode(np.frombuffer(content, np.uint8))
            pixels = np.atleast_3d(
                np.asarray(image.convert("L") if self._streams.is_grey else image)
            )
            pixels = pixels[..., ::-1]
            for transform in self._streams.transforms:
                pixels = transform(pixels, number % self._streams.views)
            return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        except GradloomError as error:
            raise self._file.fault(entry.line, f"{entry.path}: {error}") from None
        except MemoryError:
            raise self._file.fault(entry.line, f"{entry.path} does not fit in memory") from None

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


def _numeric(name: str | None, place: int) -> int:
    if name is None:
        return place
    if name.isdecimal() and len(name) < 19:
        return int(name)
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1
