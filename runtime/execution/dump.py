"""Writes a compilation's folder: the graph's text after each pass, and what the device made."""

import itertools
import json
import re
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Graph, print_graph, verify
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.pipeline import verify_after
from gradloom.runtime.system import profile
from gradloom.runtime.system.files import write_atomically
from gradloom.runtime.system.job import current_job


class Dump:
    """One compilation's folder, such as `003-TrainOneStepCell/`, with a numbered file per stage."""

    def __init__(self, root: Path, graph: Graph) -> None:
        try:
            self._folder = _new_folder(root, re.sub(r"[^\w.]", "_", graph.name)[:60])
        except OSError as error:
            raise GradloomError(f"cannot dump IR to {root}: {error.strerror}") from None
        self._stages = itertools.count()
        self._timings: list[dict[str, object]] = []
        self._write_stage("traced", graph, [])
        verify(graph)

    def after_pass(self, name: str, graph: Graph, context: PassContext) -> None:
        file = self._write_stage(name, graph, context.remarks)
        self._timings.append({"file": file, "pass": name, "seconds": context.seconds})
        self._write("timings.json", json.dumps(self._timings, indent=1) + "\n")
        verify_after(name, graph)

    def write(self, name: str, text: str) -> None:
        """Add one of the device's listings. Its kernels are loaded by now."""
        self._write(name, text)
        if report := profile.current():
            report.saved[self._folder / "profile.json"] = report.kernels[self._earlier_kernels :]

    def _write_stage(self, name: str, graph: Graph, remarks: list[str]) -> str:
        # A pass of the user's may have any name.
        file = f"{next(self._stages):02}-{re.sub(r'[^-.A-Za-z0-9_]', '_', name)[:60]}.ir"
        comments = [f"// {' '.join(remark.split())}\n" for remark in remarks]
        self._write(file, print_graph(graph) + "".join(comments))
        # The kernels that are loaded after the last stage are this graph's.
        report = profile.current()
        self._earlier_kernels = len(report.kernels) if report else 0
        return file

    def _write(self, name: str, text: str) -> None:
        path = self._folder / name
        try:
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, text.encode(errors="backslashreplace"), durable=False)
        except OSError as error:
            raise GradloomError(f"cannot write {path}: {error.strerror}") from None


def _new_folder(root: Path, name: str) -> Path:
    """Numbered after those that are there, which other runs or processes may have made.

    Each rank counts only its own, so that one graph has one number on all of them.
    """
    job = current_job()
    suffix = f"-rank{job.rank}" if job.size > 1 else ""
    root.mkdir(parents=True, exist_ok=True)
    taken = (re.fullmatch(rf"([0-9]+)-.*{suffix}", path.name) for path in root.iterdir())
    number = 1 + max((int(found[1]) for found in taken if found), default=-1)
    while True:
        folder = root / f"{number:03}-{name}{suffix}"
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
