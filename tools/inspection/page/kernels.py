"""A lowered graph's kernels, with the loops and the times that its dump has for them."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gradloom.compiler.ir import Graph, Node
from gradloom.compiler.plan.sharing import restricted, shared_kernels
from gradloom.compiler.plan.steps import headline
from gradloom.tools.inspection.page.picture import Record


def kernels(graph: Graph, numbers: Mapping[Node, int], folder: Path | None) -> list[Record]:
    """Kernels are numbered as the device numbers them."""
    shared = restricted(shared_kernels(graph), lambda x: x in numbers and bool(x.regions[0].nodes))
    times = _times(folder / "profile.json") if folder else {}
    found = []
    for number, nodes in enumerate(kernel.nodes for kernel in shared.values()):
        calls, seconds = times.get((number, title := headline(nodes[0])), (0, 0.0))
        places = [numbers[node] for node in nodes]
        found.append({"title": title, "nodes": places, "calls": calls, "seconds": seconds})
    return found


def _times(path: Path) -> dict[tuple[int, str], tuple[int, float]]:
    """By number and title, so that the times of some other graph match nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
        rows = [row for row in json.loads(path.read_bytes()) if math.isfinite(row["seconds"])]
        return {(x["kernel"], x["title"]): (int(x["calls"]), float(x["seconds"])) for x in rows}
    return {}


def loops(folder: Path) -> list[str]:
    """The text of each kernel."""
    try:
        text = (folder / "kernels.txt").read_text("utf-8", errors="replace")
    except OSError:
        return []
    return re.split(r"^// kernel \d+: .*\n", text, flags=re.M)[1:]
