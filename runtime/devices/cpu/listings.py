"""Kernels as text."""

from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.instructions import print_launch
from gradloom.compiler.plan.sharing import Kernels
from gradloom.runtime.devices.numbering import heading


def listings(kernels: Kernels, machine: Machine) -> dict[str, str]:
    """Text by file name."""
    loops, modules = [], {}
    for number, shared in enumerate(kernels.values()):
        loops.append(heading(number, shared.nodes))
        for position, launch in enumerate(generate(shared.region, machine).launches):
            file = f"llvm/kernel{number}.{position}.ll"
            loops.append(f"// {file}\n{print_launch(launch)}")
            modules[file] = to_llvm(launch, machine.target)
    return {"kernels.txt": "".join(loops), **modules}
