"""`gradloom opt`: run passes on IR text and print the result."""

import argparse
import sys
from pathlib import Path

from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.errors import GradloomError, MismatchError
from gradloom.compiler.ir import Graph, print_graph
from gradloom.compiler.ir.parser import load_graph
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.target_info import CPU, CUDA
from gradloom.compiler.pipeline import PASSES, run_passes, verify_after

_TARGETS = {"cpu": CPU, "cuda": CUDA}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.ir", help="a graph in text form")
    parser.add_argument(
        "--passes",
        type=lambda text: text.replace(",", " ").split(),
        action="extend",
        default=[],
        metavar="A,B",
        help=f"the passes to run, in order, from: {', '.join(PASSES)}",
    )
    parser.add_argument(
        "--target", choices=_TARGETS, default="cpu", help="the device that the passes are to suit"
    )
    parser.add_argument(
        "--check-values",
        action="store_true",
        help="run the graph before and after each pass on seeded inputs, and compare",
    )
    parser.add_argument(
        "--remarks", action="store_true", help="say why a pass left something as it was"
    )


def main(args: argparse.Namespace) -> int:
    graph = load_graph(args.file, locate=True)
    graph = run_passes(graph, args.passes, _Inspector(graph, args), target=_TARGETS[args.target])
    # Lines of the input serve messages, but would make the output differ from it.
    for node in graph.walk():
        if node.location and node.location.file == str(args.file):
            node.location = None
    sys.stdout.write(print_graph(graph))
    return 0


class _Inspector:
    """Looks at the graph after each pass."""

    def __init__(self, graph: Graph, args: argparse.Namespace) -> None:
        self._before, self._args = graph, args

    def __call__(self, name: str, graph: Graph, context: PassContext) -> None:
        if self._args.remarks:
            for remark in dict.fromkeys(context.remarks):
                print(f"remark: {name}: {remark}", file=sys.stderr)
        try:
            verify_after(name, graph)
        except GradloomError as error:
            raise GradloomError(f"{self._args.file}: {error}") from None
        if self._args.check_values:
            for note in self._check_values(name, graph):
                print(f"not fully checked: {name}: {note}", file=sys.stderr)
            self._before = graph.clone()

    def _check_values(self, name: str, graph: Graph) -> list[str]:
        try:
            return check_same_values(self._before, graph, gradients=name == "autodiff")
        except MismatchError as error:
            raise MismatchError(f"{self._args.file}: wrong values after {name}: {error}") from None
        except MemoryError:
            raise GradloomError(f"{self._args.file}: not enough memory to run the graph") from None
