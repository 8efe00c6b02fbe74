"""`gradloom inspect`: what is in an IR file, a dump, a checkpoint or a CNTK model."""

import argparse
import dataclasses
import json
import os
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.tools.inspection import terminal
from gradloom.tools.inspection.formats import require_other_file
from gradloom.tools.inspection.report import DiffReport, InspectionReport, Side, compare, describe
from gradloom.tools.inspection.subject import DumpStage, Subject, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradloom inspect PATH [OPTION...]"
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="an IR file, a dump folder, a MindSpore checkpoint, or a CNTK model or checkpoint",
    )
    parser.add_argument("--stage", help="a dump's stage, by number or pass (default: the last)")
    parser.add_argument(
        "--diff",
        nargs="?",
        const="",
        metavar="BASE",
        help="show what changed since another stage or path (default: the stage before)",
    )
    parser.add_argument("--cell", default="", help="only this cell and those in it, as in layer1.0")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    parser.add_argument(
        "--html", type=Path, metavar="OUT.html", help="write a page to explore, which works offline"
    )
    parser.set_defaults(fail=parser.error)


def main(args: argparse.Namespace) -> int:
    if args.html and (args.stage or args.diff is not None or args.cell or args.json):
        args.fail("--html takes no other option, since the page has every stage and cell")
    subject = load(args.path)
    if args.html:
        require_other_file(args.html, args.path)
        _write_page(subject, args.html)
        return 0
    stage = _stage(subject, args.stage) if args.stage else None
    record: InspectionReport | DiffReport
    if args.diff is None:
        record = describe(subject, stage, args.cell)
    else:
        stage = stage or _last(subject)
        record = compare(_base(subject, stage, args.diff, args.stage), (subject, stage), args.cell)
    if args.json:
        print(json.dumps(dataclasses.asdict(record), indent=2, allow_nan=False))
    else:
        terminal.show(record, whole=bool(args.cell))
    return 0


def _write_page(subject: Subject, target: Path) -> None:
    from gradloom.tools.inspection.page import write_page

    try:
        write_page(subject, target)
    except OSError as error:
        raise GradloomError(f"cannot write {target}: {error.strerror}") from None


def _last(subject: Subject) -> DumpStage | None:
    return subject.stages[-1] if subject.stages else None


def _stage(subject: Subject, wanted: str) -> DumpStage:
    if stage := subject.find(wanted):
        return stage
    labels = ", ".join(x.label for x in subject.stages) or "no graph"
    raise GradloomError(f"{subject.title} has no stage '{wanted}'; it has {labels}")


def _base(subject: Subject, stage: DumpStage | None, base: str, wanted: str | None) -> Side:
    """A stage's name goes before a path's. Another dump is read at the same stage as this one."""
    if not base:
        if stage is None or stage is subject.stages[0]:
            first = stage.label if stage and subject.folder else subject.title
            raise GradloomError(f"no stage comes before {first}; give --diff a stage or a path")
        return subject, subject.stages[subject.stages.index(stage) - 1]
    if subject.folder and (subject.find(base) or not os.path.lexists(base)):
        return subject, _stage(subject, base)
    other = load(Path(base))
    return other, _stage(other, wanted) if wanted and other.folder else _last(other)
