"""The instruction sets that kernels are generated for, and the machine that they are tuned to."""

from dataclasses import dataclass, field

from gradloom.compiler.codegen.cpu.cost_model import CostModel
from gradloom.compiler.ir import DType


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    vector_bytes: int
    registers: int
    features: tuple[str, ...]
    """What LLVM may use, and so what the processor must have."""
    converts_halves: bool = True
    dot: str | None = None
    """The family of its instruction for sums of byte products, if it has one."""

    def lanes(self, dtype: DType = DType.F32) -> int:
        return self.vector_bytes // dtype.itemsize


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq")

TARGETS = {
    target.name: target
    for target in (
        Target("avx512-vnni", "x86_64", 64, 32, (*_AVX512, "avx512vnni"), dot="vnni"),
        Target("avx512", "x86_64", 64, 32, _AVX512),
        Target("avx2-vnni", "x86_64", 32, 16, (*_AVX2, "avxvnni"), dot="vnni"),
        Target("avx2", "x86_64", 32, 16, _AVX2),
        Target("sse4", "x86_64", 16, 16, ("sse4.2",), converts_halves=False),
        # NEON has 32 registers, but needs some of them to load scalars ahead.
        Target("neon-dot", "aarch64", 16, 28, ("neon", "dotprod"), dot="sdot"),
        Target("neon", "aarch64", 16, 28, ("neon",)),
    )
}
"""Best first."""


@dataclass(frozen=True)
class Machine:
    target: Target
    threads: int
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20
    """Each core's own data caches."""
    costs: CostModel = field(default_factory=CostModel)
