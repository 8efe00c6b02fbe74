"""Sources of image files with annotations: COCO, VOC, manifests and CelebA."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.cache_client import check_cache
from gradloom.frontends.mindspore.dataset.engine.columns import HIDDEN
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Selection
from gradloom.frontends.mindspore.dataset.engine.samplers import PKSampler
from gradloom.runtime.data.readers.annotated import Annotated, AnnotatedImages
from gradloom.runtime.data.readers.coco import COCO_COLUMNS, read_coco
from gradloom.runtime.data.readers.label_lists import (
    CELEBA_PARTS,
    MANIFEST_USAGES,
    read_celeba,
    read_manifest,
)
from gradloom.runtime.data.readers.voc import read_voc_boxes, read_voc_masks


class _AnnotatedDataset(MappableDataset):
    _classes: Mapping[str, Any] | None = None

    def __init__(
        self,
        source: Path,
        rows: Sequence[Annotated],
        columns: Sequence[str],
        selection: Selection,
        num_parallel_workers: int | None,
        decode: bool,
        extra_metadata: bool = False,
        labels: Array | None = None,
    ) -> None:
        if labels is None and isinstance(selection.sampler, PKSampler):
            raise bad_value(f"{type(self).__name__} has no one class for PKSampler to go by")
        if arguments.flag("extra_metadata", extra_metadata):
            rows, columns = [row.with_name() for row in rows], [*columns, f"{HIDDEN}filename"]
        table = AnnotatedImages(source, rows, arguments.flag("decode", decode))
        workers = config.workers(num_parallel_workers, user_code=False)
        super().__init__(table, ["image", *columns], selection, workers, labels)

    def get_class_indexing(self) -> dict[str, Any]:
        if self._classes is None:
            raise unsupported(f"get_class_indexing for this task of {type(self).__name__}")
        return dict(self._classes)


class CocoDataset(_AnnotatedDataset):
    def __init__(
        self,
        dataset_dir: str,
        annotation_file: str,
        task: str = "Detection",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Any = None,
    ) -> None:
        check_cache(cache)
        arguments.refuse("CocoDataset", decrypt=decrypt)
        self.dataset_dir, self.annotation_file, self.task = dataset_dir, annotation_file, task
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        columns = COCO_COLUMNS[arguments.choice("task", task, COCO_COLUMNS)]
        path = arguments.file(annotation_file)
        rows, classes = read_coco(arguments.folder(dataset_dir), path, task)
        self._classes = classes if "category_id" in columns else None
        super().__init__(
            path, rows, columns, selection, num_parallel_workers, decode, extra_metadata
        )


class VOCDataset(_AnnotatedDataset):
    def __init__(
        self,
        dataset_dir: str,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Any = None,
    ) -> None:
        check_cache(cache)
        arguments.refuse("VOCDataset", decrypt=decrypt)
        self.dataset_dir, self.task, self.usage = dataset_dir, task, usage
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        folder = arguments.folder(dataset_dir)
        if arguments.choice("task", task, ("Segmentation", "Detection")) == "Detection":
            path = arguments.file(folder / "ImageSets" / "Main" / f"{usage}.txt")
            rows, self._classes = read_voc_boxes(folder, path, class_indexing)
            columns = ["bbox", "label", "difficult", "truncate"]
        elif class_indexing:
            raise bad_value("class_indexing is for the task 'Detection'")
        else:
            path = arguments.file(folder / "ImageSets" / "Segmentation" / f"{usage}.txt")
            rows, columns = read_voc_masks(folder, path), ["target"]
        super().__init__(
            path, rows, columns, selection, num_parallel_workers, decode, extra_metadata
        )


class ManifestDataset(_AnnotatedDataset):
    def __init__(
        self,
        dataset_file: str,
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        check_cache(cache)
        self.dataset_file, self.usage = dataset_file, usage
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        path = arguments.file(dataset_file)
        usage = arguments.choice("usage", usage, MANIFEST_USAGES)
        rows, self._classes = read_manifest(path, usage, class_indexing)
        labels = [row.columns[0].ravel().tolist() for row in rows]
        self._num_classes = len(set().union(*labels))
        most = max(map(len, labels), default=0)
        filled = np.array([own + own[:1] * (most - len(own)) for own in labels])
        super().__init__(
            path, rows, ["label"], selection, num_parallel_workers, decode, labels=filled
        )

    def num_classes(self) -> int:
        return self._num_classes


class CelebADataset(_AnnotatedDataset):
    def __init__(
        self,
        dataset_dir: str,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        usage: str = "all",
        sampler: Any = None,
        decode: bool = False,
        extensions: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Any = None,
    ) -> None:
        check_cache(cache)
        arguments.refuse("CelebADataset", decrypt=decrypt)
        self.dataset_dir, self.usage, self._classes = dataset_dir, usage, {}
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        folder = arguments.folder(dataset_dir)
        usage = arguments.choice("usage", usage, ("all", *CELEBA_PARTS))
        rows = read_celeba(folder, usage, extensions or ())
        path = folder / "list_attr_celeba.txt"
        super().__init__(path, rows, ["attr"], selection, num_parallel_workers, decode)
