"""Every kind of dataset, in the one module where releases before 1.6 have them."""

from gradloom.frontends.mindspore.dataset import refused
from gradloom.frontends.mindspore.dataset.engine.batching import BatchInfo
from gradloom.frontends.mindspore.dataset.engine.dataset_base import (
    BatchDataset,
    ConcatDataset,
    Dataset,
    MapDataset,
    RepeatDataset,
)
from gradloom.frontends.mindspore.dataset.engine.dataset_base import zip_datasets as zip
from gradloom.frontends.mindspore.dataset.engine.datasets_user_defined import (
    GeneratorDataset,
    NumpySlicesDataset,
    PaddedDataset,
)
from gradloom.frontends.mindspore.dataset.engine.datasets_vision import (
    Cifar10Dataset,
    Cifar100Dataset,
    FashionMnistDataset,
    ImageFolderDataset,
    ImageFolderDatasetV2,
    KMnistDataset,
    MnistDataset,
)
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Shuffle

__all__ = [
    "BatchDataset",
    "BatchInfo",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "ConcatDataset",
    "Dataset",
    "FashionMnistDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "ImageFolderDatasetV2",
    "KMnistDataset",
    "MapDataset",
    "MappableDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PaddedDataset",
    "RepeatDataset",
    "Shuffle",
    "zip",
]

__getattr__ = refused.sources(__name__)
