"""The passes by name, and the order in which they run."""

from collections.abc import Callable, Sequence

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import Graph
from gradloom.compiler.passes.assign_layout import assign_layout
from gradloom.compiler.passes.autodiff import autodiff
from gradloom.compiler.passes.canonicalize import canonicalize
from gradloom.compiler.passes.context import Pass, PassContext
from gradloom.compiler.passes.cse import cse
from gradloom.compiler.passes.dce import dce
from gradloom.compiler.passes.decompose import decompose
from gradloom.compiler.passes.fold_batch_norm import fold_batch_norm
from gradloom.compiler.passes.fold_constants import fold_constants
from gradloom.compiler.passes.fuse_allreduce import fuse_allreduce
from gradloom.compiler.passes.fuse_kernels import fuse_kernels
from gradloom.compiler.passes.insert_allreduce import insert_allreduce
from gradloom.compiler.passes.insert_fake_quant import insert_fake_quant
from gradloom.compiler.passes.lower_to_int8 import lower_to_int8
from gradloom.compiler.passes.overlap_allreduce import overlap_allreduce
from gradloom.compiler.passes.quantize_allreduce import quantize_allreduce
from gradloom.compiler.passes.simplify import simplify
from gradloom.compiler.passes.sink_dataset import sink_dataset
from gradloom.compiler.schedule.order import schedule

PASSES: dict[str, Pass] = {
    "canonicalize": canonicalize,
    "fold-batch-norm": fold_batch_norm,
    "insert-fake-quant": insert_fake_quant,
    "lower-to-int8": lower_to_int8,
    "autodiff": autodiff,
    "insert-allreduce": insert_allreduce,
    "fuse-allreduce": fuse_allreduce,
    "quantize-allreduce": quantize_allreduce,
    "sink-dataset": sink_dataset,
    "fold-constants": fold_constants,
    "cse": cse,
    "dce": dce,
    "simplify": simplify,
    "decompose": decompose,
    "overlap-allreduce": overlap_allreduce,
    "assign-layout": assign_layout,
    "fuse-kernels": fuse_kernels,
    "schedule": schedule,
}

FORWARD = ("canonicalize", "fold-batch-norm", "insert-fake-quant")
"""What sees only the forward graph, and leaves no quantization mark in it."""

LOWERING = (
    "decompose",
    "simplify",
    "overlap-allreduce",
    "assign-layout",
    "fuse-kernels",
    "schedule",
)
"""What a device that generates kernels runs after the graph passes."""

Observer = Callable[[str, Graph, PassContext], None]
"""Called after each pass, with its name."""


def graph_passes(*, sink: bool = False) -> list[str]:
    """What every device runs first."""
    parallel = ["insert-allreduce", "fuse-allreduce", "quantize-allreduce"]
    return [
        *FORWARD,
        "lower-to-int8",
        "autodiff",
        *parallel,
        *(["sink-dataset"] if sink else []),
        "simplify",
    ]


def run_passes(graph: Graph, names: Sequence[str], observer: Observer | None = None) -> Graph:
    """The graph after the named passes. The argument is left as it was."""
    for name in names:
        if name not in PASSES:
            raise UnsupportedError(f"there is no pass '{name}'; the passes are {', '.join(PASSES)}")
    graph = graph.clone()
    for name in names:
        context = PassContext()
        PASSES[name](graph, context)
        if observer:
            observer(name, graph, context)
    return graph
