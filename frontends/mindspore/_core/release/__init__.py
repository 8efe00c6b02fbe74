"""Which MindSpore release's defaults apply where 1.0 and 2.x differ.

`--mindspore` decides if it is given. Otherwise the user's program does, when it imports MindSpore.
If it has no evidence then, it is read again when a default first matters, by which time a notebook
has more cells and pytest has reached a test. After that the choice never changes.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.mindspore._core.release import user_code
from gradloom.frontends.mindspore._core.release.availability import evidence_of
from gradloom.frontends.mindspore._core.release.evidence import Evidence, weigh
from gradloom.frontends.mindspore._core.release.pins import pins_for
from gradloom.runtime.system import job, settings

_FOR_WORKERS = "GRADLOOM_CHOSEN_RELEASE"
"""The choice and the main script that it is for. Any other script makes its own."""
_chosen: int | None = None
_searched: tuple[list[Path], dict[str, str], list[str]] | None = None
"""The files, texts and import path in which nothing was found."""


def is_2(default: str) -> bool:
    """Ask only where the answer changes something. `default` names that, for the user."""
    return bool((settings.current_value("mindspore") or _chosen or _settle(default)) == 2)


def choose_from_program() -> None:
    """Make the choice now, if there is anything to make it from."""
    global _searched
    if _chosen or settings.current_value("mindspore"):
        return
    if inherited := _choice_of_parent():
        _choose(inherited)
        return
    files, texts = user_code.running_files(), user_code.running_texts()
    if _searched == (files, texts, sys.path):
        return
    if found := evidence_in(files, texts):
        major, why = verdict(found)
        _choose(major)
        _say(f"using MindSpore {major}'s defaults, {why}")
    _searched = files, texts, list(sys.path)


def verdict(found: Sequence[Evidence]) -> tuple[int, str]:
    """The release, and a clause that says why."""
    best, against = weigh(found)
    why = f"because {best.reason}"
    if against:
        why += f", although {against.reason}; --mindspore {against.major} overrides this"
    return best.major, why


def evidence_in(
    files: Sequence[Path], texts: dict[str, str], import_path: Sequence[str] | None = None
) -> list[Evidence]:
    """Of the running code. The first project among them that pins a version speaks for all."""
    folders = [file.parent for file in files] + ([Path.cwd()] if texts else [])
    pins: list[Evidence] = next(filter(None, map(pins_for, dict.fromkeys(folders))), [])
    used = user_code.names_used(files, texts, import_path or sys.path)
    names = (evidence_of(name, place) for name, place in used)
    return [*pins, *filter(None, names)]


def _settle(default: str) -> int | None:
    choose_from_program()
    if not _chosen:
        _choose(1)
        why = "as nothing shows the script's release; --mindspore chooses"
        _say(at_script(f"using MindSpore 1's default for {default}, {why}"))
    return _chosen


def _choose(major: int) -> None:
    global _chosen
    _chosen = major
    os.environ[_FOR_WORKERS] = f"{major}{user_code.main_file() or ''}"


def _choice_of_parent() -> int | None:
    """For a worker that multiprocessing has spawned. One that it forks has the choice already."""
    text, main = os.environ.get(_FOR_WORKERS), user_code.main_file()
    is_worker = any(word.startswith("from multiprocessing.") for word in sys.orig_argv)
    return int(text[0]) if text and is_worker and main in (None, Path(text[1:])) else None


def _say(message: str) -> None:
    # Every rank runs the same program, and so comes to the same choice.
    if job.current_job().rank == 0:
        notice(message)
