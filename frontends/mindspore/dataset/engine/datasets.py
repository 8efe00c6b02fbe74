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
from gradloom.frontends.mindspore.dataset.engine.datasets_annotated import (
    CelebADataset,
    CocoDataset,
    ManifestDataset,
    VOCDataset,
)
from gradloom.frontends.mindspore.dataset.engine.datasets_text import (
    CLUEDataset,
    CSVDataset,
    SourceDataset,
    TextFileDataset,
    TFRecordDataset,
)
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
from gradloom.frontends.mindspore.dataset.engine.graphdata import (
    GraphData,
    OutputFormat,
    SamplingStrategy,
)
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Shuffle
from gradloom.frontends.mindspore.dataset.engine.mind_dataset import MindDataset
from gradloom.frontends.mindspore.dataset.engine.schemas import Schema

__all__ = [
    "BatchDataset",
    "BatchInfo",
    "CLUEDataset",
    "CSVDataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "CocoDataset",
    "ConcatDataset",
    "Dataset",
    "FashionMnistDataset",
    "GeneratorDataset",
    "GraphData",
    "ImageFolderDataset",
    "ImageFolderDatasetV2",
    "KMnistDataset",
    "ManifestDataset",
    "MapDataset",
    "MappableDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "OutputFormat",
    "PaddedDataset",
    "RepeatDataset",
    "SamplingStrategy",
    "Schema",
    "Shuffle",
    "SourceDataset",
    "TFRecordDataset",
    "TextFileDataset",
    "VOCDataset",
    "zip",
]

__getattr__ = refused.sources(__name__)
