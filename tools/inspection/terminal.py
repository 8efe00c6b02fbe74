"""Shows a report or a comparison in the terminal.

Names come from users' files, so all text goes through `_text`, which lets none act as markup.
"""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from gradloom.tools.inspection.diff import GraphDiff, TensorDiff
from gradloom.tools.inspection.display import counted, in_bytes, in_flops, printable
from gradloom.tools.inspection.report import DiffReport, InspectionReport
from gradloom.tools.inspection.summary import (
    BucketSummary,
    QuantizerSummary,
    Subtotal,
    Summary,
    TensorSummary,
)

Blocks = Iterator[RenderableType]
_ROWS = 10
"""Of a table that grows with the graph. One cell's report has them all."""
_PIPE_WIDTH = 1000
_LONGEST_LINE = 240
"""A loop over a whole network has hundreds of operands."""


def show(record: InspectionReport | DiffReport, *, whole: bool) -> None:
    limit = None if whole else _ROWS
    blocks = (
        _report(record, limit)
        if isinstance(record, InspectionReport)
        else _comparison(record, limit)
    )
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _section(title: str, *parts: RenderableType) -> Group:
    return Group("", _text(title, "bold"), *(Padding(x, (0, 0, 0, 2), expand=False) for x in parts))


def _table(
    title: str, columns: str, rows: Sequence[Sequence[str]], limit: int | None = None
) -> Blocks:
    """`columns` has the headings between bars. A leading `>` aligns a column to the right."""
    if not rows:
        return
    heads = [
        Column(x.lstrip(">"), justify="right" if x[:1] == ">" else "left", overflow="fold")
        for x in columns.split("|")
    ]
    has_heads = any(head.header for head in heads)
    table = Table(*heads, box=None, pad_edge=False, header_style="dim", show_header=has_heads)
    for row in rows[:limit]:
        table.add_row(*map(_text, row))
    hidden = len(rows) - table.row_count
    yield _section(title, table, *[_text(f"and {hidden:,} more", "dim")] * bool(hidden))


def _report(report: InspectionReport, limit: int | None) -> Blocks:
    yield _text(report.title, "bold")
    yield from (_text(f"note: {note}", "dim") for note in report.notes)
    if len(report.compilations) > 1:
        rows = [[x, "shown, as the largest" * (x == report.title)] for x in report.compilations]
        yield from _table("Compilations", "|", rows)
    if len(report.stages) > 1:
        yield from _stages(report)
    if graph := report.graph:
        where = f" at {report.stage}" * (len(report.stages) > 1)
        yield from _table(f"Graph @{graph.name}{where}", "|", list(_totals(report, graph)))
        yield from _shares("Ops", graph.ops, graph.flops, limit)
        yield from _shares("Cells", graph.cells, graph.flops, limit)
        yield from () if report.tensors else _parameters(graph, limit)
        yield from _buckets(graph.buckets, limit)
        yield from _quantizers(graph.quantizers)
        remarks = next(x.remarks for x in report.stages if x.stage == report.stage)
        yield from _remarks(remarks, limit)
    yield from _tensors(report.tensors)


def _stages(report: InspectionReport) -> Blocks:
    rows = [
        [x.stage, "" if x.seconds is None else f"{x.seconds * 1e3:,.1f} ms", _count(len(x.remarks))]
        for x in report.stages
    ]
    yield from _table("Stages", "stage|>time|>remarks", rows)


def _totals(report: InspectionReport, graph: Summary) -> Iterator[list[str]]:
    yield ["inputs", _listed(graph.inputs)]
    yield ["results", _listed(graph.results)]
    if graph.guards:
        yield ["guards", _listed(graph.guards)]
    kernels = f" in {counted(graph.kernels, 'kernel')}" * bool(graph.kernels)
    yield ["nodes", f"{graph.nodes:,}{kernels}"]
    yield ["arithmetic", in_flops(graph.flops)]
    yield ["parameters", _amount([(x.shape, x.bytes) for x in graph.parameters])]
    if memory := report.memory:
        parts = {"arena": memory.arena, "state": memory.state, "constants": memory.constants}
        shown = ", ".join(f"{name} {in_bytes(size)}" for name, size in parts.items())
        yield ["peak memory", f"{in_bytes(memory.peak)} ({shown})"]


def _shares(title: str, shares: list[Subtotal], total: int, limit: int | None) -> Blocks:
    rows = [
        [
            x.name,
            f"{x.nodes:,}",
            *([in_flops(x.flops), f"{x.flops / total:.1%}"] if x.flops else []),
        ]
        for x in shares
    ]
    yield from _table(title, "name|>nodes|>arithmetic|>share", rows, limit)


def _parameters(graph: Summary, limit: int | None) -> Blocks:
    rows = [
        [x.name, _type(x.dtype, x.shape), in_bytes(x.bytes), "yes" if x.updated else "no"]
        for x in sorted(graph.parameters, key=lambda x: -x.bytes)
    ]
    yield from _table("Parameters", "name|type|>size|updated", rows, limit)


def _buckets(buckets: list[BucketSummary], limit: int | None) -> Blocks:
    rows = [
        [x.op, str(x.ranks), f"{x.tensors:,}", in_bytes(x.bytes), _span(x.cells)] for x in buckets
    ]
    yield from _table("Allreduce buckets", "op|>ranks|>tensors|>size|made in", rows, limit)


def _quantizers(quantizers: list[QuantizerSummary]) -> Blocks:
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for x in quantizers:
        grid = "symmetric" if x.symmetric else "asymmetric"
        ranges = "per channel" if x.per_channel else "per tensor"
        alike[str(x.bits), grid + ", narrow" * x.narrow, ranges].append(x.cell)
    rows = [[f"{len(cells):,}", *kind, _span(cells)] for kind, cells in alike.items()]
    yield from _table("Quantizers", ">count|>bits|grid|range|in", rows)


def _remarks(remarks: list[str], limit: int | None) -> Blocks:
    yield from _table("Remarks", "", [[_cropped(x)] for x in remarks], limit)


def _tensors(tensors: list[TensorSummary]) -> Blocks:
    rows = [
        [
            x.name,
            _type(x.dtype, x.shape),
            *map(_number, (x.min, x.max, x.mean, x.std)),
            f"{x.not_finite:,} not finite" * bool(x.not_finite),
        ]
        for x in tensors
    ]
    title = f"Tensors: {_amount([(x.shape, x.bytes) for x in tensors])}"
    yield from _table(title, "name|type|>min|>max|>mean|>std|", rows)


def _comparison(comparison: DiffReport, limit: int | None) -> Blocks:
    yield _text(f"--- {comparison.before}", "bold")
    yield _text(f"+++ {comparison.after}", "bold")
    if comparison.graph:
        yield from _graph_diff(comparison.graph)
    yield from _remarks(comparison.remarks, limit)
    if comparison.tensors is not None:
        yield from _tensor_diff(comparison.tensors)


def _graph_diff(diff: GraphDiff) -> Blocks:
    rows = [
        [x.op, f"{x.before:,}", f"{x.after:,}", f"{x.after - x.before:+,}"] for x in diff.counts
    ]
    yield from _table("Ops", "name|>before|>after|>change", rows)
    # By cell and then by what a line defines, so that its old and new forms are neighbours.
    hunks: dict[str, dict[str, list[Text]]] = defaultdict(lambda: defaultdict(list))
    for sign, style, lines in ("-", "red", diff.removed), ("+", "green", diff.added):
        for line, copies in Counter(lines).items():
            text = f"{sign} {_cropped(line.text)}" + f"  ({copies} times)" * (copies > 1)
            hunks[line.cell][line.text.partition(" = ")[0]].append(_text(text, style))
    for cell, groups in hunks.items():
        texts = [text for group in groups.values() for text in group]
        yield _section(f"In {cell}" if cell else "Outside any cell", Text("\n").join(texts))
    if not hunks:
        order = "have the same nodes in another order" if diff.reordered else "compute the same way"
        yield _text(f"The graphs {order}.")


def _tensor_diff(diffs: list[TensorDiff]) -> Blocks:
    rows = [
        [x.name, x.before or "absent", x.after or "absent", _number(x.largest_change)]
        for x in diffs
    ]
    yield from _table("Tensors that differ", "name|before|after|>largest change", rows)
    if not rows:
        yield _text("The tensors are equal.")


def _cropped(text: str) -> str:
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"


def _amount(tensors: Sequence[tuple[Iterable[int], int]]) -> str:
    elements = sum(math.prod(shape) for shape, _ in tensors)
    size = in_bytes(sum(size for _, size in tensors))
    return f"{counted(elements, 'element')} in {counted(len(tensors), 'tensor')}, {size}"


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _ROWS:,} more" * (len(items) > _ROWS)
    return ", ".join(items[:_ROWS]) + more or "none"


def _span(cells: Sequence[str]) -> str:
    return " ... ".join(filter(None, dict.fromkeys([*cells[:1], *cells[-1:]])))


def _type(dtype: str, shape: Iterable[int]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _count(count: int) -> str:
    return f"{count:,}" if count else ""
