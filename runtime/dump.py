"""Writes a graph's text after each pass."""

import itertools
import re
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Graph, print_graph, verify
from gradloom.compiler.passes.context import PassContext
from gradloom.runtime.files import write_atomically


class Dump:
    """One compilation's folder, such as `003-TrainOneStepCell/`, with a numbered file per stage."""

    def __init__(self, root: Path, graph: Graph) -> None:
        try:
            self._folder = _new_folder(root, re.sub(r"[^\w.]", "_", graph.name)[:60])
        except OSError as error:
            raise GradloomError(f"cannot dump IR to {root}: {error.strerror}") from None
        self._stages = itertools.count()
        self.after_pass("traced", graph, PassContext())

    def after_pass(self, name: str, graph: Graph, context: PassContext) -> None:
        remarks = [f"// {' '.join(remark.split())}\n" for remark in context.remarks]
        self.write(f"{name}.ir", print_graph(graph) + "".join(remarks))
        verify(graph)

    def write(self, name: str, text: str) -> None:
        path = self._folder / f"{next(self._stages):02}-{name}"
        write_atomically(path, text.encode(errors="backslashreplace"), durable=False)


def _new_folder(root: Path, name: str) -> Path:
    """Numbered after those that are there, which other runs or processes may have made."""
    root.mkdir(parents=True, exist_ok=True)
    taken = (re.match(r"([0-9]+)-", path.name) for path in root.iterdir())
    number = 1 + max((int(found[1]) for found in taken if found), default=-1)
    while True:
        folder = root / f"{number:03}-{name}"
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
