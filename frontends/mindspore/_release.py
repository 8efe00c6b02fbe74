"""Which MindSpore release's defaults apply where 1.0 and 2.x differ."""

import os

from gradloom.compiler.errors import GradloomError

VARIABLE = "GRADLOOM_MINDSPORE"


def is_2() -> bool:
    chosen = os.environ.get(VARIABLE) or "1"
    if chosen not in ("1", "2"):
        raise GradloomError(f"{VARIABLE} must be 1 or 2, not '{chosen}'")
    return chosen == "2"
