"""A merged kernel is a `fused` region of `fused` regions, its parts, which share one launch.

Parts that pass values to each other form a chain, which runs in order. Chains run side by side.
"""

from gradloom.compiler.ir import Graph, Kind, Node


def is_merged(body: Graph) -> bool:
    return bool(body.nodes) and body.nodes[0].kind is Kind.KERNEL


def chains_of(body: Graph) -> dict[Node, list[Node]]:
    """For each part, its chain."""
    position = {part: number for number, part in enumerate(body.nodes)}
    chains: dict[Node, list[Node]] = {}
    for part in body.nodes:
        before = {other for x in part.inputs if x.node for other in chains[x.node]}
        chain = [*sorted(before, key=position.__getitem__), part]
        chains.update(dict.fromkeys(chain, chain))
    return chains
