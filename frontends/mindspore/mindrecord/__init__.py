"""`mindspore.mindrecord`, over the format in `runtime.data.mindrecord`."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.mindrecord.common.exceptions import *  # noqa: F403
from gradloom.frontends.mindspore.mindrecord.converters import (
    Cifar10ToMR,
    Cifar100ToMR,
    CsvToMR,
    ImageNetToMR,
    MnistToMR,
    TFRecordToMR,
)
from gradloom.frontends.mindspore.mindrecord.filereader import FileReader, MindPage
from gradloom.frontends.mindspore.mindrecord.filewriter import FAILED, SUCCESS, FileWriter

__all__ = [
    "FAILED",
    "SUCCESS",
    "Cifar10ToMR",
    "Cifar100ToMR",
    "CsvToMR",
    "FileReader",
    "FileWriter",
    "ImageNetToMR",
    "MindPage",
    "MnistToMR",
    "TFRecordToMR",
]

__getattr__ = refuse_others(__name__)
