"""The release that Gradloom stands for in this run."""

from typing import Any

from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.stand_ins import original_name


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return "2.10.0" if release.is_2("mindspore.__version__") else "1.0.0"
    return original_name("version", name)
