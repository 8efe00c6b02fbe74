"""Parts of MindSpore that a script may import, and that say what is missing when it uses one."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.mindspore._core.exports import refuse_others

_FORMATS = {
    "OBSMindDataset": "MindRecord files",
}


def _refusing(module: str, names: str, home: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, given a pattern for the names to refuse."""

    def look_up(name: str) -> Any:
        if not re.fullmatch(names, name):
            return refuse_others(home)(name)
        reads = f" (reading {_FORMATS[name]})" if name in _FORMATS else ""

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise unsupported(f"{module}.{name}{reads}")

        return type(name, (), {"__init__": refuse})

    return look_up


sources = partial(_refusing, "mindspore.dataset", r"[A-Z]\w*Dataset|(de)?serialize")
image_transforms = partial(_refusing, "mindspore.dataset.vision", r"SoftDvpp\w+")
