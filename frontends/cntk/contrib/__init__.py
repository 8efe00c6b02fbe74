"""cntk.contrib. As in CNTK, a script imports the packages under it by name."""

from typing import Any

from gradloom.frontends.common.script.location import missing_name


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
