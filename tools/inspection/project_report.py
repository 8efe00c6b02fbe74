"""What `gradloom doctor PATH` says of a project: whether it will run, and as which release."""

import os
import platform
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.script.aliases import alias_imports
from gradloom.frontends.common.script.dropped_spellings import LOST, RESTORED, Drop
from gradloom.frontends.common.script.version_advice import advice_on
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.release import user_code
from gradloom.runtime.system import settings
from gradloom.tools.inspection.api_gaps import ApiGaps
from gradloom.tools.inspection.display import counted
from gradloom.tools.inspection.source_uses import FRAMEWORKS, SourceUses, read_project


class ProjectNote(NamedTuple):
    file: Path
    line: int
    kind: str
    text: str

    @property
    def is_fault(self) -> bool:
        return self.kind in ("lacking", "dropped", "unreadable")

    def __str__(self) -> str:
        return f"{user_code.shown_path(self.file)}:{self.line}: {self.kind}: {self.text}"


class ProjectReport(NamedTuple):
    releases: list[str]
    notes: list[ProjectNote]
    file_count: int

    @property
    def fault_count(self) -> int:
        return sum(note.is_fault for note in self.notes)

    def lines(self) -> Iterator[str]:
        yield from self.releases
        yield from map(str, self.notes)
        found = counted(self.fault_count, "fault") if self.fault_count else "nothing is lacking"
        yield f"{counted(self.file_count, 'file')} read: {found}"


def examine(path: Path, major: int | None = None) -> ProjectReport:
    """`major` is the release of MindSpore, if the user has chosen one."""
    if not path.is_dir() and path.stat() and path.suffix == ".ipynb":
        raise GradloomError(f"{path} is a notebook; save it as a script first")
    root = path.resolve()
    if not (sources := read_project(root)):
        raise GradloomError(f"{path} has no Python files")
    if major:
        releases = [f"MindSpore {major}, as --mindspore says"]
    else:
        major, releases = _releases(root, sources)
    notes = [*_lacking(sources, major), *_absent_packages(sources)]
    for source in sources:
        notes += _old_spellings(source)
        if source.fault:
            notes.append(ProjectNote(source.file, source.fault[0], "unreadable", source.fault[1]))
    return ProjectReport(releases, sorted(notes), len(sources))


def _releases(root: Path, sources: Sequence[SourceUses]) -> tuple[int, list[str]]:
    """Each script chooses for itself. Names are looked up in the release that most choose."""
    scripts = [x.file for x in sources if x.file.parent == root or x.is_script]
    scripts = (scripts or [x.file for x in sources]) if root.is_dir() else [root]
    choosers: dict[int, list[str]] = {}
    reasons: dict[int, str] = {}
    for script in sorted(scripts, key=lambda x: (len(x.parts), "train" not in x.name)):
        import_path = [str(script.parent), str(root)]
        if not any(user_code.names_used([script], {}, import_path)):
            continue
        major = 1
        if found := release.evidence_in([script], {}, import_path):
            major, why = release.verdict(found)
            reasons.setdefault(major, why)
        choosers.setdefault(major, []).append(user_code.shown_path(script))
    lines = [
        f"MindSpore {major} for {_some(names)}, {reasons.get(major, 'as nothing shows which')}"
        for major, names in choosers.items()
    ]
    return max(choosers, key=lambda major: len(choosers[major]), default=1), lines


def _some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def _lacking(sources: Sequence[SourceUses], major: int) -> list[ProjectNote]:
    alias_imports()
    gaps = ApiGaps()
    with mock.patch.dict(os.environ, {settings.MINDSPORE: str(major)}):
        return [
            ProjectNote(source.file, line, "lacking", name)
            for source in sources
            for name, line in gaps.in_source(source).items()
        ]


def _absent_packages(sources: Sequence[SourceUses]) -> Iterator[ProjectNote]:
    """Each is named once. Scripts edit `sys.path`, so any file or folder may be a module."""
    known = {part for x in sources for part in x.file.with_suffix("").parts}
    known |= {*FRAMEWORKS, *sys.stdlib_module_names, *sys.modules, *(x.what for x in LOST)}
    for source in sources:
        for name, line in source.imported.items():
            if name not in known and not any(source.file.parent.glob(f"{name}.*")):
                known.add(name)
                if not find_spec(name):  # For an outermost name, this runs nothing.
                    yield ProjectNote(source.file, line, "not installed", name)


def _old_spellings(source: SourceUses) -> Iterator[ProjectNote]:
    lines = source.imported | source.uses
    no_loader = {
        name: call.lineno
        for name, call in reversed(source.calls)
        if name.startswith("yaml.") and len(call.args) + len(call.keywords) == 1
    }
    kind = "dropped" if settings.current().no_old_spellings else "restored"
    for row in RESTORED:
        line = (no_loader if row.use else lines).get(row.dotted)
        if line and _has_happened(row.drop):
            yield ProjectNote(source.file, line, kind, f"{row.drop} dropped {row}")
    for lost in LOST:
        if lost.what in lines and _has_happened(lost.drop):
            yield ProjectNote(source.file, lines[lost.what], "dropped", advice_on(lost))


def _has_happened(drop: Drop) -> bool:
    """A library that is not there yet would be installed at its newest."""
    if drop.package == "Python":
        return drop.applies_to(platform.python_version())
    return all(drop.applies_to(x.version) for x in [*metadata.distributions(name=drop.package)][:1])
