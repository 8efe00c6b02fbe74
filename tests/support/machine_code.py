"""Reads NVRTC's machine code for a benchmark's kernels on an H100, which needs no GPU.

    python machine_code.py WORKLOAD PRECISION

It prints a line of JSON for each kernel.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter

from benchmark_kernels import kernels_of
from cuda.pathfinder import find_nvidia_binary_utility

from gradloom.compiler.codegen.cuda.source import module_source, to_cuda
from gradloom.compiler.codegen.cuda.tensor_cores import tensor_core_types
from gradloom.runtime.devices.cuda.nvrtc import compile_cubin

H100 = "sm_90"
_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@\S+ )?([A-Z][\w.]*)", re.MULTILINE)


def disassemble(function):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compile_cubin(module_source([function]), H100))
        file.flush()
        command = [find_nvidia_binary_utility("nvdisasm"), "--print-code", file.name]
        return subprocess.check_output(command, text=True)


def summary(launch):
    code = disassemble(to_cuda(launch))
    counts = Counter(_INSTRUCTION.findall(code))

    def count(pattern):
        return sum(n for name, n in counts.items() if re.match(pattern, name))

    return {
        "name": to_cuda(launch).name,
        "threads": launch.tasks * launch.threads,
        "instructions": counts.total(),
        "registers": 1 + max(map(int, re.findall(r"\bR(\d+)", code))),
        "spills": count("STL|LDL"),
        "accesses": count("LDG|STG"),
        "of 16 bytes": count(r"(LDG|STG).*\.128"),
        "of 8 bytes": count(r"(LDG|STG).*\.64"),
        "tensor cores": count("HMMA"),
    }


def main(workload, precision):
    kernels = kernels_of(workload, precision, tensor_core_types(H100, tf32=True))
    launches = sorted((x for kernel in kernels for x in kernel.launches), key=lambda x: x.tasks)
    for launch in {to_cuda(x).name: x for x in launches}.values():
        print(json.dumps(summary(launch)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
