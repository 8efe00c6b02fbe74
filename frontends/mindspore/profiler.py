"""Scripts import the profiler whether or not an option turns it on."""

from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.mindspore._core.exports import publish


class Profiler:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        notice("profiles for MindInsight are not recorded")

    def start(self) -> None:
        """Profiling cannot affect results, so the script goes on without it."""

    stop = analyse = start


publish(globals())
