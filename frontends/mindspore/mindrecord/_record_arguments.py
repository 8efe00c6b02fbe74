"""Checks of a script's arguments."""

import os
from pathlib import Path
from typing import Any

from gradloom.frontends.mindspore.mindrecord.common.exceptions import ParamValueError


def file_path(name: Any) -> Path:
    if not isinstance(name, str | os.PathLike) or not os.path.basename(name):
        raise ParamValueError(f"expected the name of a file, not {name!r}")
    return Path(name).absolute()


def int_from(name: str, value: Any, least: int, most: int = 2**63) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise ParamValueError(f"{name} must be an int from {least} to {most}, not {value!r}")
    return value
