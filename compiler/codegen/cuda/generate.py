"""Picks the generator for a fused region."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.attending import attend
from gradloom.compiler.codegen.cuda.blas import (
    by_blas,
    by_blas_in_shares,
    by_blas_with_epilogue,
    is_product,
)
from gradloom.compiler.codegen.cuda.depthwise import (
    depthwise_result,
    depthwise_weights,
    is_depthwise,
)
from gradloom.compiler.codegen.cuda.dnn import by_cudnn
from gradloom.compiler.codegen.cuda.draft import Draft, GpuKernel
from gradloom.compiler.codegen.cuda.implicit_gemm import tiled_result, tiled_weights
from gradloom.compiler.codegen.cuda.merged import merged
from gradloom.compiler.codegen.cuda.put_rows import first_positions, put_rows
from gradloom.compiler.codegen.cuda.row_kernel import RowKernel
from gradloom.compiler.codegen.cuda.scatter import scatter
from gradloom.compiler.codegen.cuda.short_product import by_short_product
from gradloom.compiler.codegen.cuda.sweep import sweep
from gradloom.compiler.codegen.cuda.tensor_cores import by_tensor_cores
from gradloom.compiler.codegen.regions.correlation import Correlation, describe, flattened
from gradloom.compiler.ir import DType, Graph, Node
from gradloom.compiler.ops.kernel_parts import is_merged
from gradloom.compiler.ops.row_space import row_space_of


def generate(body: Graph, tensor_core_types: Collection[DType] = ()) -> GpuKernel:
    """`tensor_core_types` are those that the GPU can multiply there, and the user lets it."""
    draft = Draft(body, tensor_core_types)
    if not any(value.type.size for value in body.results):
        return draft.kernel
    last = body.nodes[-1]
    if is_merged(body):
        merged(draft)
    elif space := row_space_of(body):
        RowKernel(draft, space).generate()
    elif len(draft.products) == 2 and len({x.op for x in draft.products}) == 1:
        _depthwise(draft, *map(_described, draft.products))
    elif draft.products:
        for part, product in draft.by_product():
            _correlation(part, product)
    elif isinstance(last.op, ops.Attending):
        attend(draft, last, last.op)
    elif isinstance(last.op, ops.Scatter):
        scatter(draft, last, last.op)
    elif isinstance(last.op, ops.PutRows):
        put_rows(draft, last)
    elif isinstance(last.op, ops.FirstPositions):
        first_positions(draft, last, last.op)
    else:
        for part in draft.by_shape():
            sweep(part)
    return draft.kernel


def _described(node: Node) -> Correlation:
    return replace(describe(node, as_given=True), fill=next(iter(node.inputs[2:]), None))


def _correlation(draft: Draft, node: Node) -> None:
    problem = _described(node)
    if is_depthwise(problem):
        _by_own_kernels(draft, node)
        return
    flat = flattened(replace(problem, planar=False))
    generators: dict[str, Callable[[Draft], bool]] = {"cuDNN": partial(by_cudnn, node=node)}
    if is_product(flat):
        # cuBLAS refuses nothing at run time, so it needs no other behind it.
        generators = {
            "cuBLASLt with an epilogue": partial(by_blas_with_epilogue, problem=flat),
            "the fused kernel": partial(by_tensor_cores, problem=flat),
            "the short product": partial(by_short_product, problem=flat),
            "cuBLAS": lambda part: by_blas(part, flat) or _by_own_kernels(part, node),
            "cuBLAS in shares": partial(by_blas_in_shares, problem=flat),
            **generators,
        }
    else:
        generators["the tiled kernel"] = partial(_by_own_kernels, node=node)
    draft.choose(generators)


def _by_own_kernels(draft: Draft, node: Node) -> bool:
    draft, node = draft.widened(node)
    problem = _described(node)
    if is_depthwise(problem):
        _depthwise(draft, problem)
    else:
        (tiled_weights if problem.locate_weight else tiled_result)(draft, problem)
    return True


def _depthwise(draft: Draft, *twins: Correlation) -> None:
    (depthwise_weights if twins[0].locate_weight else depthwise_result)(draft, twins)
