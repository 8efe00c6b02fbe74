"""Sources that read the files of well-known image data sets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gradloom.compiler.errors import failure
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.cache_client import check_cache
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Selection
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.readers.cifar import read_cifar
from gradloom.runtime.data.readers.idx import read_mnist
from gradloom.runtime.data.readers.image_folder import FileBytes, ImageFolder
from gradloom.runtime.data.tables import Arrays, Row


class _PackedDataset(MappableDataset, ABC):
    """A training set and a test set, each packed into a few files."""

    _COLUMNS: ClassVar[Sequence[str]] = ("image", "label")
    _FILES: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        dataset_dir: str,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        check_cache(cache)
        if usage not in (None, "all", "train", "test"):
            raise bad_value(f"usage must be 'train', 'test' or 'all', not {usage!r}")
        self.dataset_dir, self.usage = dataset_dir, usage
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        files = [name for part, name in self._FILES.items() if usage in (None, "all", part)]
        table = self._read(arguments.folder(dataset_dir), files)
        workers = config.workers(num_parallel_workers, user_code=False)
        super().__init__(table, self._COLUMNS, selection, workers, table.column(-1))

    @staticmethod
    @abstractmethod
    def _read(folder: Path, files: Sequence[str]) -> Arrays: ...


class MnistDataset(_PackedDataset):
    _FILES: ClassVar = {"test": "t10k", "train": "train"}

    @staticmethod
    def _read(folder: Path, files: Sequence[str]) -> Arrays:
        return read_mnist(folder, files)


class FashionMnistDataset(MnistDataset):
    """Fashion-MNIST, whose files are named and laid out as MNIST's."""


class KMnistDataset(MnistDataset):
    """Kuzushiji-MNIST, whose files are named and laid out as MNIST's."""


class Cifar10Dataset(_PackedDataset):
    _FILES: ClassVar = {"train": "data_batch*.bin", "test": "test_batch*.bin"}

    @staticmethod
    def _read(folder: Path, files: Sequence[str]) -> Arrays:
        return read_cifar(folder, files, [10])


class Cifar100Dataset(_PackedDataset):
    _COLUMNS = ("image", "coarse_label", "fine_label")
    _FILES: ClassVar = {"test": "test*.bin", "train": "train*.bin"}

    @staticmethod
    def _read(folder: Path, files: Sequence[str]) -> Arrays:
        return read_cifar(folder, files, [20, 100])


class ImageFolderDataset(MappableDataset):
    def __init__(
        self,
        dataset_dir: str,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Any = None,
    ) -> None:
        check_cache(cache)
        arguments.refuse("ImageFolderDataset", decrypt=decrypt)
        self.dataset_dir = dataset_dir
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        kind = _DecodedFolder if arguments.flag("decode", decode) else ImageFolder
        table = kind(arguments.folder(dataset_dir), class_indexing, extensions)
        self._classes = table.classes
        workers = config.workers(num_parallel_workers, user_code=False)
        super().__init__(table, ("image", "label"), selection, workers, table.labels)

    def num_classes(self) -> int:
        return len(self._classes)

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._classes)


ImageFolderDatasetV2 = ImageFolderDataset


class _DecodedFolder(ImageFolder):
    def row(self, index: int) -> Row:
        content, label = super().row(index)
        assert isinstance(content, FileBytes)
        try:
            return np.array(decode(content)), label
        except Exception as error:
            raise failure(content.path, error) from error
