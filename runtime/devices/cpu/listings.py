"""A plan and its kernels as text. A kernel has one number in every file, and in the profile."""

from collections.abc import Mapping, Sequence

from gradloom.compiler.codegen.cpu.kernels import generate
from gradloom.compiler.codegen.cpu.llvm import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops import print_launch
from gradloom.compiler.ir import Node
from gradloom.compiler.schedule.plan import Move, Plan, Run, flatten, print_plan, title


def listings(plan: Plan, kernels: Sequence[Sequence[Node]], machine: Machine) -> dict[str, str]:
    """Text by file name. Each of `kernels` is the nodes that share one."""
    loops, modules = [], {}
    for number, nodes in enumerate(kernels):
        about = f"{title(nodes[0])}, {len(nodes)} of them{_place(nodes[0], ', first at ')}"
        loops.append(f"// kernel {number}: {about}\n")
        for position, launch in enumerate(generate(nodes[0].regions[0], machine).launches):
            file = f"llvm/kernel{number}.{position}.ll"
            loops.append(f"// {file}\n{print_launch(launch)}")
            modules[file] = to_llvm(launch, machine.target)
    numbers = {node: number for number, nodes in enumerate(kernels) for node in nodes}
    return {"plan.txt": _numbered(plan, numbers), "kernels.txt": "".join(loops), **modules}


def _numbered(plan: Plan, numbers: Mapping[Node, int]) -> str:
    """The plan, with each kernel's number and script line after it."""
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
