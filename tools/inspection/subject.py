"""What there is to inspect at a path: the stages of a graph, named tensors, or both."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array, Graph
from gradloom.compiler.ir.parser import load_graph
from gradloom.frontends.common.script.location import without_script
from gradloom.tools.inspection.formats import Format, format_of, reading

_STAGE_FILE = re.compile(r"([0-9]+)-(.+)\.ir")


@dataclass
class DumpStage:
    name: str
    """The pass that made it. A pass may run twice, so this is not unique."""
    remarks: list[str]
    seconds: float | None
    read: Callable[[], Graph] = field(repr=False)
    path: Path | None = None

    @cached_property
    def graph(self) -> Graph:
        """Parsed on first use, because a large model's stages take seconds each."""
        return self.read()

    @property
    def label(self) -> str:
        """Unique within a dump, such as `05-autodiff`."""
        return self.path.stem if self.path else self.name


@dataclass
class Subject:
    title: str
    stages: list[DumpStage] = field(default_factory=list)
    folder: Path | None = None
    """The compilation's folder, if this is a dump."""
    tensors: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the reader should know, such as why a model's graph is not shown."""
    compilations: list[Path] = field(default_factory=list)
    """All those of a dump root, of which `folder` is the largest."""

    def find(self, wanted: str) -> DumpStage | None:
        """By label, number or pass. Of a pass that ran twice, the later stage."""
        for stage in reversed(self.stages):
            number = stage.label.partition("-")[0]
            numbered = wanted.isdecimal() and wanted.lstrip("0") == number.lstrip("0")
            if numbered or wanted in (stage.label, stage.name):
                return stage
        return None


def load(path: Path) -> Subject:
    """Raises GradloomError, whose one line names the cause."""
    with reading(path), without_script():
        return _LOADERS[format_of(path)](path)


def _ir_file(path: Path) -> Subject:
    graph = load_graph(path)
    return Subject(path.name, [DumpStage(path.stem, _remarks(path), None, lambda: graph, path)])


def _remarks(path: Path) -> list[str]:
    """The comments that follow the graph's closing brace."""
    tail = path.read_bytes().rpartition(b"\n}")[2].decode(errors="replace")
    return [line[2:].strip() for line in tail.split("\n") if line.startswith("//")]


def _dump(root: Path) -> Subject:
    if _stage_files(root):
        return _compilation(root)
    folders = [x for x in sorted(root.iterdir()) if x.is_dir() and _stage_files(x)]
    if not folders:
        raise GradloomError(f"{root} holds no dump; `gradloom run --dump-ir DIR` writes one")
    subject = _compilation(max(folders, key=_traced_lines))
    subject.compilations = folders
    return subject


def _stage_files(folder: Path) -> list[Path]:
    matches = {path: _STAGE_FILE.fullmatch(path.name) for path in folder.glob("*.ir")}
    return [path for _, path in sorted((int(x[1]), path) for path, x in matches.items() if x)]


def _traced_lines(folder: Path) -> int:
    return _stage_files(folder)[0].read_bytes().count(b"\n")


def _compilation(folder: Path) -> Subject:
    seconds = _timings(folder / "timings.json")
    stages = [
        DumpStage(
            x.stem.partition("-")[2], _remarks(x), seconds.get(x.name), partial(load_graph, x), x
        )
        for x in _stage_files(folder)
    ]
    return Subject(folder.resolve().name, stages, folder)


def _timings(path: Path) -> dict[str, float]:
    """A compilation that failed may have left none, and its stages are the ones most wanted."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        seconds = {x["file"]: float(x["seconds"]) for x in json.loads(path.read_bytes())}
        return {file: time for file, time in seconds.items() if math.isfinite(time)}
    return {}


# The frontends are imported on demand, since each takes longer to load than most files do.


def _checkpoint(path: Path) -> Subject:
    from gradloom.frontends.mindspore.train import _ckpt_format

    return _with_entries(Subject(path.name), _ckpt_format.read(path))


def _model(path: Path) -> Subject:
    from gradloom.frontends.cntk._modelfile.survey import survey

    found = survey(path)
    subject = Subject(path.name, tensors=found.tensors, notes=found.notes)
    if graph := found.graph:
        subject.stages.append(DumpStage("traced", [], None, lambda: graph))
    return subject


def _trainer_state(path: Path) -> Subject:
    """With the model that was saved beside it, if that is still there."""
    from gradloom.frontends.cntk.train import state_file

    state, model = state_file.deserialized(path.read_bytes(), path), path.with_suffix("")
    subject = _model(model) if model != path and model.is_file() else Subject(path.name)
    subject.title = path.name
    return _with_entries(subject, dict(_leaves("trainer", state)))


def _leaves(name: str, tree: object) -> Iterator[tuple[str, object]]:
    if isinstance(tree, dict | list | tuple):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaves(f"{name}.{key}", branch)
    elif tree is not None:
        yield name, tree


def _with_entries(subject: Subject, entries: Mapping[str, object]) -> Subject:
    for name, entry in entries.items():
        if np.asarray(entry).dtype.kind in "biuf":
            subject.tensors[name] = np.asarray(entry)
        else:
            subject.notes.append(f"{name} = {entry!r:.200}")
    return subject


_LOADERS = {
    Format.DUMP: _dump,
    Format.IR: _ir_file,
    Format.CHECKPOINT: _checkpoint,
    Format.MODEL: _model,
    Format.TRAINER_STATE: _trainer_state,
}
