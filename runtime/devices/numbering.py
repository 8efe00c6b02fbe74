"""How the devices that generate kernels number, time and list them.

A kernel has one number in every file of a dump, and in the profile.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Array, Node
from gradloom.compiler.ir.dims import hint, symbol, symbols_in
from gradloom.compiler.ir.sizing import specialized_node
from gradloom.compiler.ops import cost
from gradloom.compiler.plan.sharing import Kernels
from gradloom.compiler.plan.steps import Move, Plan, Run, flatten, headline, print_plan, title
from gradloom.runtime.system import profile


def start_timing(nodes: Sequence[Node], launches: int, report: profile.Profile) -> Array:
    """Add a kernel to the profile, and give its counters."""
    node, counters = nodes[0], np.zeros((launches, 2), np.int64)
    scope = node.location.scope if node.location else ""
    extents = (n for value in (*node.inputs, *node.outputs) for n in value.shape)
    sizes = {name: hint(symbol(name)) for name in sorted(symbols_in(*extents))}
    example = specialized_node(node, sizes) if sizes else node
    costs = hint(cost.flops(example)), hint(cost.traffic(example))
    times = profile.KernelTimes(headline(node), scope, len(nodes), *costs, counters, sizes)
    report.kernels.append(times)
    return counters


def heading(number: int, nodes: Sequence[Node]) -> str:
    about = f"{title(nodes[0])}, {len(nodes)} of them{_place(nodes[0], ', first at ')}"
    return f"// kernel {number}: {about}\n"


def numbered_plan(plan: Plan, kernels: Kernels) -> str:
    """The plan, with each kernel's number and script line after it."""
    numbers = {node: number for number, x in enumerate(kernels.values()) for node in x.nodes}
    steps = (x for x in flatten([*plan.preparation, *plan.steps]) if isinstance(x, Run | Move))
    lines = []
    for line in print_plan(plan).splitlines():
        step = next(steps) if ") -> (" in line else None
        if isinstance(step, Run) and step.node in numbers:
            line += f"  // kernel {numbers[step.node]}{_place(step.node, ' at ')}"
        lines.append(line + "\n")
    return "".join(lines)


def _place(node: Node, prefix: str) -> str:
    return prefix + " ".join(str(node.location).split()) if node.location else ""
