"""Kernels as text."""

from collections.abc import Iterable, Sequence

from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.instructions import print_launch
from gradloom.compiler.ir import Node
from gradloom.runtime.devices.numbering import heading


def listings(kernels: Iterable[Sequence[Node]], machine: Machine) -> dict[str, str]:
    """Text by file name. Each of `kernels` is the nodes that share one."""
    loops, modules = [], {}
    for number, nodes in enumerate(kernels):
        loops.append(heading(number, nodes))
        for position, launch in enumerate(generate(nodes[0].regions[0], machine).launches):
            file = f"llvm/kernel{number}.{position}.ll"
            loops.append(f"// {file}\n{print_launch(launch)}")
            modules[file] = to_llvm(launch, machine.target)
    return {"kernels.txt": "".join(loops), **modules}
