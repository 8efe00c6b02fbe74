"""Turns stages into pictures. A large one takes seconds to parse, so the cores share them."""

import gc
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir.parser import load_graph
from gradloom.runtime.system.resources import allowed_cpus
from gradloom.tools.inspection.page.picture import Painter, Picture
from gradloom.tools.inspection.subject import DumpStage

_BYTES_FOR_A_WORKER = 1 << 20
"""Less is parsed sooner than a process starts."""


def pictures(stages: Sequence[DumpStage]) -> list[Picture | str]:
    """For each stage its picture, or why it cannot be read. Equal graphs share a picture."""
    texts = [_graph_text(stage) or number for number, stage in enumerate(stages)]
    distinct = dict(zip(texts, stages, strict=True))
    # The last graph stays in this process, which goes on to plan its memory.
    files = {x: y.path for x, y in distinct.items() if y.path and y is not stages[-1]}
    size = sum(len(text) for text in files if isinstance(text, bytes))
    workers = min(len(allowed_cpus()), len(files), size // _BYTES_FOR_A_WORKER)
    if workers < 2:
        found = dict(zip(distinct, map(_of_stage, distinct.values()), strict=True))
    else:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            results = pool.map(_of_file, files.values())
            found = {x: _of_stage(stage) for x, stage in distinct.items() if x not in files}
            found.update(zip(files, results, strict=True))
    return [found[text] for text in texts]


def _graph_text(stage: DumpStage) -> bytes:
    """Without the remarks. Empty if it is not known."""
    try:
        return stage.path.read_bytes().rpartition(b"\n}")[0] if stage.path else b""
    except OSError:
        return b""


def _of_stage(stage: DumpStage) -> Picture | str:
    try:
        return Painter(stage.graph).picture()
    except GradloomError as error:
        return str(error)


def _of_file(path: Path) -> Picture | str:
    # Looking for cycles while a parse tree grows would add a third to the time.
    gc.disable()
    gc.collect()
    return _of_stage(DumpStage(path.stem, [], None, lambda: load_graph(path)))
