"""Which MindSpore release's defaults apply where 1.0 and 2.x differ."""

from gradloom.runtime.system import settings


def is_2() -> bool:
    return bool(settings.current_value("mindspore") == 2)
