"""Scripts import the MindRecord writer whether or not an option uses it."""

from typing import Any

from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.mindspore._core.exports import publish


class FileWriter:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise unsupported("MindRecord files")


FileReader = FileWriter

publish(globals())
