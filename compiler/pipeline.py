"""The passes by name, and the order in which they run."""

import time
from collections.abc import Callable, Iterable, Sequence

from gradloom.compiler.errors import GradloomError, IRError, UnsupportedError
from gradloom.compiler.ir import Graph, verify
from gradloom.compiler.ir.dims import NeedsNumberError
from gradloom.compiler.ir.sizing import assuming
from gradloom.compiler.passes.allreduce.fuse_allreduce import fuse_allreduce
from gradloom.compiler.passes.allreduce.insert_allreduce import insert_allreduce
from gradloom.compiler.passes.allreduce.overlap_allreduce import overlap_allreduce
from gradloom.compiler.passes.allreduce.quantize_allreduce import quantize_allreduce
from gradloom.compiler.passes.context import Pass, PassContext
from gradloom.compiler.passes.dce import dce
from gradloom.compiler.passes.general.autodiff import autodiff
from gradloom.compiler.passes.general.canonicalize import canonicalize
from gradloom.compiler.passes.general.cse import cse
from gradloom.compiler.passes.general.decompose import decompose
from gradloom.compiler.passes.general.fold_constants import fold_constants
from gradloom.compiler.passes.general.mixed_precision import has_precisions, mixed_precision
from gradloom.compiler.passes.general.simplify import simplify
from gradloom.compiler.passes.general.sink_dataset import sink_dataset
from gradloom.compiler.passes.loops.optimize_scans import has_scans, optimize_scans
from gradloom.compiler.passes.loops.reroll_loops import has_repeats, reroll_loops
from gradloom.compiler.passes.loops.vectorize import has_vmaps, vectorize
from gradloom.compiler.passes.lowering.assign_layout import assign_layout
from gradloom.compiler.passes.lowering.fuse_kernels import fuse_kernels, kernel_for_each_node
from gradloom.compiler.passes.lowering.merge_kernels import merge_kernels
from gradloom.compiler.passes.lowering.move_views import move_views
from gradloom.compiler.passes.lowering.place_on_host import place_on_host
from gradloom.compiler.passes.lowering.save_bytes import save_bytes
from gradloom.compiler.passes.lowering.schedule import schedule
from gradloom.compiler.passes.lowering.split_complex import has_complex_values, split_complex
from gradloom.compiler.passes.products.add_products import add_products
from gradloom.compiler.passes.products.fold_moments import fold_moments
from gradloom.compiler.passes.products.fuse_attention import fuse_attention
from gradloom.compiler.passes.products.join_products import join_products
from gradloom.compiler.passes.quantization.fold_batch_norm import fold_batch_norm, leave_unfolded
from gradloom.compiler.passes.quantization.insert_fake_quant import insert_fake_quant
from gradloom.compiler.passes.quantization.lower_to_int8 import lower_to_int8
from gradloom.compiler.passes.sharding.partition import partition
from gradloom.compiler.passes.sparse.serve_tables import serve_tables
from gradloom.compiler.passes.sparse.sparse_rows import sparse_rows
from gradloom.compiler.passes.target_info import CPU, TargetInfo

PASSES: dict[str, Pass] = {
    "reroll-loops": reroll_loops,
    "canonicalize": canonicalize,
    "fold-batch-norm": fold_batch_norm,
    "insert-fake-quant": insert_fake_quant,
    "lower-to-int8": lower_to_int8,
    "mixed-precision": mixed_precision,
    "vmap": vectorize,
    "optimize-scans": optimize_scans,
    "fold-moments": fold_moments,
    "join-products": join_products,
    "add-products": add_products,
    "fuse-attention": fuse_attention,
    "autodiff": autodiff,
    "partition": partition,
    "sparse-rows": sparse_rows,
    "serve-tables": serve_tables,
    "insert-allreduce": insert_allreduce,
    "fuse-allreduce": fuse_allreduce,
    "quantize-allreduce": quantize_allreduce,
    "sink-dataset": sink_dataset,
    "fold-constants": fold_constants,
    "cse": cse,
    "dce": dce,
    "simplify": simplify,
    "decompose": decompose,
    "save-bytes": save_bytes,
    "move-views": move_views,
    "split-complex": split_complex,
    "place-on-host": place_on_host,
    "overlap-allreduce": overlap_allreduce,
    "assign-layout": assign_layout,
    "fuse-kernels": fuse_kernels,
    "schedule": schedule,
    "merge-kernels": merge_kernels,
}

FORWARD = ("canonicalize", "fold-batch-norm", "insert-fake-quant")
"""What sees only the forward graph, and leaves no quantization mark in it."""

LOWERING = (
    "decompose",
    "move-views",
    "simplify",
    "split-complex",
    "overlap-allreduce",
    "assign-layout",
    "fuse-kernels",
    "schedule",
)
"""What a device that generates kernels runs after the graph passes."""

_NEEDED = {
    "insert-fake-quant": "it gives quantizers their meaning",
    "vmap": "kernels are generated only for the ops that it leaves",
    "autodiff": "it computes the gradients",
    "partition": "it gives each rank its slices, which may be all that the rank holds",
    "place-on-host": "it inserts the copies between the host and a GPU",
    "insert-allreduce": "it sums the gradients over the ranks",
    "quantize-allreduce": "it gives quantized exchange its meaning",
    "sink-dataset": "the script chooses it; pass dataset_sink_mode=False",
    "dce": "every rewrite relies on it",
    "decompose": "kernels are generated only for the ops that it leaves",
    "split-complex": "kernels know only real numbers",
    "assign-layout": "kernels rely on the layouts",
}
"""Why these cannot be disabled."""

_WHEN_DISABLED: dict[str, Pass] = {
    "fold-batch-norm": leave_unfolded,
    "fuse-kernels": kernel_for_each_node,
}

_ONLY_IF: dict[Pass, Callable[[Graph], bool]] = {
    reroll_loops: has_repeats,
    mixed_precision: has_precisions,
    vectorize: has_vmaps,
    optimize_scans: has_scans,
    split_complex: has_complex_values,
}
"""So that the dumps of graphs without loops or complex numbers have no stages for them."""

Observer = Callable[[str, Graph, PassContext], None]
"""Called after each pass, with its name."""


def graph_passes(*, sink: bool = False, target: TargetInfo = CPU) -> list[str]:
    """What every device runs first."""
    parallel = ["insert-allreduce", "fuse-allreduce", "quantize-allreduce"]
    return [
        "reroll-loops",
        *FORWARD,
        "lower-to-int8",
        "mixed-precision",
        "vmap",
        *(["fold-moments", "join-products", "add-products"] if target.bound_by_memory else []),
        *(["fuse-attention"] if target.fuses_attention else []),
        "optimize-scans",
        "autodiff",
        "optimize-scans",
        "partition",
        "sparse-rows",
        "serve-tables",
        *parallel,
        *(["sink-dataset"] if sink else []),
        "simplify",
    ]


def device_passes(target: TargetInfo) -> list[str]:
    """What follows the graph passes."""
    if not target.generates_kernels:
        return []
    after = {
        "decompose": ["save-bytes"] if target.bound_by_memory else [],
        "split-complex": ["place-on-host"] if target.has_own_memory else [],
        "schedule": ["merge-kernels"] if target.launch_bytes else [],
    }
    return [name for common in LOWERING for name in (common, *after.get(common, ()))]


def run_passes(
    graph: Graph,
    passes: Sequence[str | Pass],
    observer: Observer | None = None,
    disabled: Iterable[str] = (),
    target: TargetInfo = CPU,
) -> Graph:
    """The graph after the passes, given by name or as functions. The argument is left as it was."""
    disabled = frozenset(disabled)
    require_optional(disabled)
    steps = [step for entry in passes if (step := _resolved(entry, disabled))]
    graph = graph.clone()
    for name, function in steps:
        if function in _ONLY_IF and not _ONLY_IF[function](graph):
            continue
        context, start = PassContext(disabled=disabled, target=target), time.perf_counter()
        with assuming(graph):
            function(graph, context)
        context.seconds = time.perf_counter() - start
        if observer:
            observer(name, graph, context)
    return graph


def verify_after(name: str, graph: Graph) -> None:
    try:
        verify(graph)
    except NeedsNumberError:
        raise
    except GradloomError as error:
        raise IRError(f"{name} broke the graph: {error}") from None


def require_optional(names: Iterable[str]) -> None:
    for name in names:
        _require_known(name)
        if name in _NEEDED:
            raise UnsupportedError(f"the pass '{name}' cannot be disabled: {_NEEDED[name]}")


def _require_known(name: str) -> None:
    if name not in PASSES:
        raise UnsupportedError(f"there is no pass '{name}'; the passes are {', '.join(PASSES)}")


def _resolved(entry: str | Pass, disabled: frozenset[str]) -> tuple[str, Pass] | None:
    if not isinstance(entry, str):
        return getattr(entry, "__name__", type(entry).__name__), entry
    _require_known(entry)
    function = _WHEN_DISABLED.get(entry) if entry in disabled else PASSES[entry]
    return (entry, function) if function else None
