"""What a user can set. Each is an environment variable, so that child processes inherit it.

`gradloom run` loads this before it starts the script, so it imports nothing heavy.
"""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

CACHE = "GRADLOOM_CACHE"
CACHE_MB = "GRADLOOM_CACHE_MB"
CHECK = "GRADLOOM_CHECK"
DEVICE = "GRADLOOM_DEVICE"
DISABLED_PASSES = "GRADLOOM_DISABLE_PASSES"
DUMP_IR = "GRADLOOM_DUMP_IR"
EXPLAIN_RECOMPILES = "GRADLOOM_EXPLAIN_RECOMPILES"
MINDSPORE = "GRADLOOM_MINDSPORE"
NO_OLD_SPELLINGS = "GRADLOOM_NO_OLD_SPELLINGS"
PROFILE = "GRADLOOM_PROFILE"
TARGET = "GRADLOOM_CPU_TARGET"
TF32 = "GRADLOOM_TF32"
THREADS = "GRADLOOM_THREADS"
TIMEOUT = "GRADLOOM_TIMEOUT"

DEVICE_NAMES = ("cpu", "cuda", "reference")


class Settings(NamedTuple):
    """None leaves the choice to Gradloom. An option of `gradloom run` has its field's name."""

    cache: Path | None = None
    cache_bytes: int = 10**9
    check: bool = False
    cpu_target: str | None = None
    device: str | None = None
    disable_pass: tuple[str, ...] = ()
    dump_ir: Path | None = None
    explain_recompiles: bool = False
    mindspore: int | None = None
    """The major release whose defaults apply."""
    no_old_spellings: bool = False
    profile: bool = False
    tf32: bool = False
    threads: int | None = None
    timeout: float = 1800.0
    """Seconds that a rank waits for the others, which may be evaluating or writing a checkpoint."""


class EnvVar(NamedTuple):
    name: str
    convert: Callable[[str], Any]
    pattern: str = ".*"
    """What its text must match, which `wanted` puts in words."""
    wanted: str = ""


def _switch(text: str) -> bool:
    return text != "0"


VARIABLES = {
    "cache": EnvVar(CACHE, Path),
    "cache_bytes": EnvVar(
        CACHE_MB, lambda text: int(text) * 10**6, "[0-9]{1,9}", "a whole number of megabytes"
    ),
    "check": EnvVar(CHECK, _switch),
    "cpu_target": EnvVar(TARGET, str),
    "device": EnvVar(DEVICE, str),
    "disable_pass": EnvVar(DISABLED_PASSES, lambda text: tuple(text.replace(",", " ").split())),
    "dump_ir": EnvVar(DUMP_IR, Path),
    "explain_recompiles": EnvVar(EXPLAIN_RECOMPILES, _switch),
    "mindspore": EnvVar(MINDSPORE, int, "[12]", "1 or 2"),
    "no_old_spellings": EnvVar(NO_OLD_SPELLINGS, _switch),
    "profile": EnvVar(PROFILE, _switch),
    "tf32": EnvVar(TF32, _switch),
    "threads": EnvVar(
        THREADS, int, "0*([1-9][0-9]{0,2}|10[01][0-9]|102[0-4])", "a number from 1 to 1024"
    ),
    "timeout": EnvVar(
        TIMEOUT, float, r"(?=.*[1-9])[0-9]{1,9}(\.[0-9]*)?", "a positive number of seconds"
    ),
}
"""By the field of `Settings` that each sets."""


def current() -> Settings:
    """A notebook may set a variable at any time, so whoever starts some work asks once, then."""
    return _parsed(tuple([os.environ.get(variable.name) for variable in VARIABLES.values()]))


def current_value(field: str) -> Any:
    """One field of `current()` at a tenth of its cost, for code that runs on every step."""
    variable = VARIABLES[field]
    text = os.environ.get(variable.name)
    return _value(variable, text) if text else Settings._field_defaults[field]


@lru_cache(1)
def _parsed(texts: tuple[str | None, ...]) -> Settings:
    given = zip(VARIABLES.items(), texts, strict=True)
    return Settings(**{field: _value(variable, text) for (field, variable), text in given if text})


@lru_cache(64)
def _value(variable: EnvVar, text: str) -> Any:
    if not re.fullmatch(variable.pattern, text, re.DOTALL):
        from gradloom.compiler.errors import GradloomError

        raise GradloomError(f"{variable.name} must be {variable.wanted}, not '{text}'")
    return variable.convert(text)
