"""Picks the generator for a fused region."""

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.direct.depthwise import depthwise, depthwise_pair, is_depthwise
from gradloom.compiler.codegen.cpu.direct.direct_pair import DirectPair
from gradloom.compiler.codegen.cpu.direct.direct_result import DirectResult
from gradloom.compiler.codegen.cpu.direct.direct_weights import DirectWeights
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.packed_bytes import with_packed_bytes
from gradloom.compiler.codegen.cpu.products.result_blocks import ResultBlocks
from gradloom.compiler.codegen.cpu.products.weight_blocks import WeightBlocks
from gradloom.compiler.codegen.cpu.sweeps.loop_nest import loop_nest
from gradloom.compiler.codegen.cpu.sweeps.put_rows import first_positions, put_rows
from gradloom.compiler.codegen.cpu.sweeps.scatter import scatter
from gradloom.compiler.codegen.cpu.sweeps.transpose import suits_transposition, transposing_copy
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.compiler.codegen.cpu.winograd import winograd_transforms
from gradloom.compiler.codegen.cpu.winograd.winograd_result import WinogradInCache, WinogradResult
from gradloom.compiler.codegen.cpu.winograd.winograd_weights import WinogradWeights
from gradloom.compiler.codegen.loops.instructions import Kernel
from gradloom.compiler.codegen.regions.correlation import Correlation, describe
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, Graph, Node, located


def generate(body: Graph, machine: Machine) -> Kernel:
    draft = Draft(body, machine)
    if not any(value.type.size for value in body.results):
        return draft.kernel
    _require_types(body, machine.target)
    products, last = draft.products, body.nodes[-1]
    if len(products) > 1:
        _both_gradients(draft, *products)
    elif products:
        _correlation(draft, products[0])
    elif isinstance(last.op, ops.Scatter):
        scatter(draft, last, last.op)
    elif isinstance(last.op, ops.PutRows):
        put_rows(draft, last)
    elif isinstance(last.op, ops.FirstPositions):
        first_positions(draft, last, last.op)
    elif isinstance(last.op, ops.Copy) and suits_transposition(last.inputs[0], last.output):
        transposing_copy(draft, last.inputs[0], last.output)
    else:
        for part in draft.by_shape():
            loop_nest(part)
    return draft.kernel


def _both_gradients(draft: Draft, to_image: Node, to_filter: Node) -> None:
    problem, filters = describe(to_image), describe(to_filter)
    if is_depthwise(problem):
        depthwise_pair(draft, problem, filters)
    elif (pair := DirectPair(draft, problem, filters)).applies:
        pair.generate()
    else:
        for part, product in draft.by_product():
            _correlation(part, product)


def _correlation(draft: Draft, node: Node) -> None:
    problem = describe(node)
    if not problem.dtype.is_float:
        DirectResult(
            draft, with_packed_bytes(problem, next(iter(node.inputs[2:]), None))
        ).generate()
        return
    if is_depthwise(problem):
        depthwise(draft, problem)
        return
    direct, *others = methods(draft, problem)
    cycles = {direct: draft.costs.winograd_margin * direct.estimate()}
    cycles.update((method, method.estimate()) for method in others)
    min(cycles, key=cycles.__getitem__).generate()


def methods(draft: Draft, problem: Correlation) -> list[ResultBlocks | WeightBlocks]:
    """The ways to compute a correlation of floats. The direct one is first."""
    tiled = winograd_transforms.tiled(problem)
    if problem.locate_weight:
        return [DirectWeights(draft, problem), *([WinogradWeights(draft, tiled)] if tiled else [])]
    winograd = [WinogradResult(draft, tiled), WinogradInCache(draft, tiled)] if tiled else []
    return [DirectResult(draft, problem), *winograd]


def _require_types(body: Graph, target: Target) -> None:
    for node in () if target.converts_halves else body.nodes:
        if any(value.dtype is DType.F16 for value in (*node.inputs, *node.outputs)):
            message = f"{node}: {target.name} processors have no float16 instructions"
            raise UnsupportedError(located(node.location, message))
