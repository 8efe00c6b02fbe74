"""Makes operands of the numbers in which many kernels differ, such as `t` in `t < lengths`."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress

from gradloom.compiler.ir import Graph, Kind, Node
from gradloom.compiler.ops import outlines


def share_numbers(graph: Graph) -> None:
    families: dict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.kind is Kind.KERNEL and _numbers(node):
            families[outlines.kernel_outline(node.regions[0])].append(node)
    constants = []
    for family in families.values():
        variants = {tuple(number.op for number in _numbers(node)) for node in family}
        if len(variants) >= outlines.LEAST_ALIKE:
            varies = [len(set(column)) > 1 for column in zip(*variants, strict=True)]
            for node in family:
                constants += _moved_out(node, list(compress(_numbers(node), varies)))
    graph.nodes[:0] = constants


def _numbers(kernel: Node) -> list[Node]:
    body = kernel.regions[0]
    return [x for x in body.nodes if outlines.is_number(x.op) and x.output not in body.results]


def _moved_out(kernel: Node, numbers: Sequence[Node]) -> list[Node]:
    body, outside = kernel.regions[0], [number.clone({}) for number in numbers]
    body.nodes = [node for node in body.nodes if node not in numbers]
    for number, copy in zip(numbers, outside, strict=True):
        number.output.node = None
        body.params.append(number.output)
        kernel.inputs.append(copy.output)
    return outside
