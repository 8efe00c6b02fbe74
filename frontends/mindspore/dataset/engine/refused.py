"""MindSpore's other sources. A script may import them, and is told by name when it uses one."""

from typing import Any, NoReturn

from gradloom.frontends.common.script import unsupported

_FORMATS = {
    "MindDataset": "MindRecord files",
    "OBSMindDataset": "MindRecord files",
    "TFRecordDataset": "TFRecord files",
    "CSVDataset": "CSV files",
    "CLUEDataset": "CLUE files",
    "ManifestDataset": "manifest files",
    "TextFileDataset": "text files",
    "CocoDataset": "COCO annotations",
    "VOCDataset": "VOC annotations",
    "CelebADataset": "CelebA annotations",
}
_OTHERS = {"DatasetCache", "GraphData", "RandomDataset", "Schema", "deserialize", "serialize"}


def __getattr__(name: str) -> Any:
    if name not in _OTHERS and not (name.endswith("Dataset") and name[0].isupper()):
        raise AttributeError(f"module 'mindspore.dataset' has no attribute '{name}'")
    reads = f" (reading {_FORMATS[name]})" if name in _FORMATS else ""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(f"mindspore.dataset.{name}{reads}")

    return type(name, (), {"__init__": refuse})
