"""Gathers all that a page shows, as parts that the browser unpacks one at a time."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array, Graph, Kind, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.tools.inspection import summary
from gradloom.tools.inspection.page.changes import change, remark
from gradloom.tools.inspection.page.kernels import kernels, loops
from gradloom.tools.inspection.page.picture import Painter, Picture, Record
from gradloom.tools.inspection.page.plan_view import schedule
from gradloom.tools.inspection.page.sources import Sources
from gradloom.tools.inspection.page.stage_pictures import pictures
from gradloom.tools.inspection.subject import DumpStage, Subject

_BINS = 24


class Contents:
    def __init__(self, subject: Subject) -> None:
        self.parts: dict[str, object] = {}
        self._folder, self._notes, self._sources = subject.folder, list(subject.notes), Sources()
        self._stages: list[Record] = []
        self._latest: Picture | None = None
        if len(subject.compilations) > 1:
            count = len(subject.compilations)
            self._notes.append(f"the largest of {count} compilations in the dump")
        last = self._add_readable(subject.stages)
        index: Record = {"first": len(self._stages) - 1, "schedule": None, "kernels": []}
        self._notes += summary.size_notes(last.graph) if last else []
        if last and (lowered := self._lowered(last)):
            index |= self._compiled(lowered)
        self.parts["index"] = index | {
            "stages": self._stages,
            "notes": self._notes,
            "files": self._sources.files(),
            "tensors": [_tensor(*entry) for entry in subject.tensors.items()],
        }

    def _add_readable(self, stages: Sequence[DumpStage]) -> DumpStage | None:
        """A faulty pass leaves a stage that is not, and then those before it are most wanted."""
        last = None
        for stage, picture in zip(stages, pictures(stages), strict=True):
            if isinstance(picture, Picture):
                self._add(last := stage, picture)
            elif last:
                fault = picture.replace(str(stage.path), stage.label)
                self._notes.append(f"a stage is left out: {fault}")
            else:
                raise GradloomError(picture)
        return last

    def _add(self, stage: DumpStage, picture: Picture) -> None:
        number = len(self._stages)
        if picture is self._latest:
            part = self._stages[-1]["graph"]
        else:
            locations = list(map(self._sources.add, picture.locations))
            self.parts[part := f"graph{number}"] = {
                "text": picture.text,
                "nodes": picture.nodes,
                "paths": picture.paths,
                "locations": locations,
            }
        edits, self._latest = change(self._latest or picture, picture), picture
        self.parts[f"change{number}"] = asdict(edits) | {"remarks": [*map(remark, stage.remarks)]}
        counts = {"added": len(edits.added), "removed": len(edits.removed), "moved": edits.moved}
        about = {"name": stage.name, "seconds": stage.seconds, "remarks": len(stage.remarks)}
        self._stages.append(about | counts | {"graph": part})

    def _lowered(self, last: DumpStage) -> Graph | None:
        """A graph that has no kernels yet is compiled that far, as one more stage."""
        if any(node.kind is Kind.KERNEL for node in last.graph.walk()):
            return last.graph
        try:
            graph = run_passes(last.graph, [*graph_passes(), *LOWERING])
        except GradloomError as error:
            self._notes.append(f"there is no schedule: {error}")
            return None
        self._add(
            DumpStage("compiled for the CPU", [], None, lambda: graph), Painter(graph).picture()
        )
        return graph

    def _compiled(self, graph: Graph) -> Record:
        numbers = Painter(graph).numbers
        found = kernels(graph, numbers, self._folder)
        texts = loops(self._folder) if self._folder else []
        if len(texts) == len(found):
            for number, text in enumerate(texts):
                self.parts[f"kernel{number}"], found[number]["source"] = text, True
        static = summary.at_example(graph)
        twins = dict(zip(graph.walk(), static.walk(), strict=True))
        places = {twins[node]: number for node, number in numbers.items()}
        return {"schedule": schedule(static, places), "kernels": found}


def _tensor(name: str, array: Array) -> Record:
    tensor = summary.tensor(name, array)
    record = asdict(tensor) | {"type": str(TensorType.of(array))}
    if tensor.min is not None and tensor.max is not None and tensor.min < tensor.max:
        # Halved, so that the width of a diverged tensor's range is still finite.
        halves = array[np.isfinite(array)].astype(np.float64) / 2
        shares = (halves - tensor.min / 2) / ((tensor.max / 2 - tensor.min / 2) or 1)
        record["histogram"] = np.histogram(shares, _BINS, (0, 1))[0].tolist()
    return record
