"""Gathers what `gradloom inspect` says. The terminal and `--json` show the same record."""

import difflib
from dataclasses import dataclass, field

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.tools.inspection import summary
from gradloom.tools.inspection.diff import GraphDiff, TensorDiff, diff_graphs, diff_tensors
from gradloom.tools.inspection.subject import DumpStage, Subject


@dataclass(frozen=True)
class Pass:
    stage: str
    seconds: float | None
    remarks: list[str]


@dataclass
class InspectionReport:
    title: str
    notes: list[str]
    compilations: list[str]
    stages: list[Pass]
    tensors: list[summary.TensorSummary]
    stage: str | None = None
    """The one that `graph` and `memory` describe."""
    graph: summary.Summary | None = None
    memory: summary.MemorySummary | None = None


@dataclass
class DiffReport:
    before: str
    after: str
    graph: GraphDiff | None = None
    tensors: list[TensorDiff] | None = None
    """None stands for what the two sides do not both have."""
    remarks: list[str] = field(default_factory=list)


def describe(subject: Subject, stage: DumpStage | None, cell: str) -> InspectionReport:
    """With no `stage`, the last."""
    report = InspectionReport(
        subject.title,
        list(subject.notes),
        [folder.name for folder in subject.compilations],
        [Pass(x.label, x.seconds, _remarks(x, cell)) for x in subject.stages],
        summary.tensors(subject.tensors, cell),
    )
    shown = stage or next(reversed(subject.stages), None)
    _require_cell(cell, [(subject, shown)])
    if shown:
        _add_graph(report, shown, cell)
    if report.graph and not report.graph.quantizers and stage is None:
        # A compilation's last stage has only their arithmetic.
        report.graph.quantizers = summary.quantizers(subject.stages[0].graph, cell)
    return report


def _add_graph(report: InspectionReport, stage: DumpStage, cell: str) -> None:
    report.stage, report.graph = stage.label, summary.summarize(stage.graph, cell)
    report.notes += summary.size_notes(stage.graph)
    if any(isinstance(node.op, ops.Grad) for node in stage.graph.walk()):
        report.notes.append("before autodiff, nodes and FLOPs leave out the backward pass")
    if not cell:  # Cells share the arena, so none has a peak of its own.
        try:
            report.memory = summary.memory(stage.graph)
        except GradloomError as error:
            report.notes.append(f"the peak memory is unknown: {error}")


def _remarks(stage: DumpStage, cell: str) -> list[str]:
    """A remark begins with its node's location, which ends in the cell."""
    cells = {x: x.partition("(in ")[2].partition("): ")[0] for x in stage.remarks}
    return [remark for remark, path in cells.items() if summary.within(path, cell)]


Side = tuple[Subject, DumpStage | None]


def compare(before: Side, after: Side, cell: str) -> DiffReport:
    _require_cell(cell, [before, after])
    (old, old_stage), (new, new_stage) = before, after
    comparison = DiffReport(_label(*before), _label(*after))
    if old_stage and new_stage:
        comparison.graph = diff_graphs(old_stage.graph, new_stage.graph, cell)
        comparison.remarks = _remarks(new_stage, cell)
    if old.tensors and new.tensors:
        comparison.tensors = diff_tensors(old.tensors, new.tensors, cell)
    if comparison.graph is None and comparison.tensors is None:
        raise GradloomError(f"of {old.title} and {new.title}, one has a graph and one has tensors")
    return comparison


def _label(subject: Subject, stage: DumpStage | None) -> str:
    return f"{subject.title}/{stage.label}" if stage and subject.folder else subject.title


def _require_cell(cell: str, sides: list[Side]) -> None:
    """A misspelt path would otherwise look like an empty cell."""
    if not cell:
        return
    paths = {name for subject, _ in sides for name in subject.tensors}
    for graph in (stage.graph for _, stage in sides if stage):
        paths.update(map(summary.cell_of, graph.walk()), (x.name or "" for x in graph.state))
    if not any(summary.within(path, cell) for path in paths):
        parts = {part for path in paths for part in (path, *path.split("."))}
        hints = [f"; did you mean '{x}'?" for x in difflib.get_close_matches(cell, parts, 1)]
        raise GradloomError(f"{sides[-1][0].title} has no cell '{cell}'{''.join(hints)}")
