"""Which MindSpore release's defaults apply where 1.0 and 2.x differ."""

from gradloom.runtime.system import settings


def is_2(default: str) -> bool:
    """Ask only where the answer changes something. `default` names that, for the user."""
    return bool(settings.current_value("mindspore") == 2)
