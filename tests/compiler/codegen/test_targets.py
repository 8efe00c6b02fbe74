"""Every target's code compiles, whether or not this machine can run it."""

import re

import pytest
from support.random_graphs import random_case
from support.random_layers import convolution, random_convolution, random_matmul

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.kernels import generate
from gradloom.compiler.codegen.cpu.llvm import to_llvm
from gradloom.compiler.codegen.cpu.target import TARGETS, Machine
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime.devices.cpu.assembler import assemble, optimized, target_machine
from gradloom.runtime.devices.cpu.executor import executor_source
from gradloom.runtime.devices.cpu.loader import processor_for


def launches(graph, target):
    for node in run_passes(graph, [*graph_passes(), *LOWERING]).walk():
        if isinstance(node.op, ops.Fused):
            yield from generate(node.regions[0], Machine(target, threads=4)).launches


@pytest.mark.parametrize(
    ("name", "multiply"),
    [("avx512", r"vfmadd\d+ps.*%zmm"), ("avx2", r"vfmadd\d+ps.*%ymm"), ("neon", r"fmla.*4s")],
)
def test_register_tiles_use_vector_multiplies_and_do_not_spill(name, multiply):
    target = TARGETS[name]
    graph = convolution((2, 64, 14, 14), (64, 64, 1, 3), padding=((0, 0), (1, 1)))
    tiled = [x for x in launches(graph, target) if x.name.startswith("direct")]
    assert len(tiled) == 3
    for launch in tiled:
        processor = processor_for(target)
        text = target_machine(processor).emit_assembly(optimized(to_llvm(launch), processor))
        blocks = re.split(r"\n\.?LBB\w+:", text)
        tile = max(blocks, key=lambda block: len(re.findall(multiply, block)))
        loop = re.split(r"\n\s+(?:j\w+|b\.\w+|cbn?z)\s", tile)[0]
        assert len(re.findall(multiply, loop)) >= 8
        assert not re.search(r"[yz]mm\d+, -?\d*\(%rsp\)|str\s+q\d+, \[sp", loop)


@pytest.mark.parametrize("seed", range(4))
def test_neon_compiles(seed):
    target = TARGETS["neon"]
    for graph in (random_case(seed)[0], random_convolution(seed), random_matmul(seed)):
        for launch in launches(graph, target):
            assert assemble(to_llvm(launch), processor_for(target))


@pytest.mark.parametrize("name", TARGETS)
def test_the_executor_compiles(name):
    assert assemble(executor_source(TARGETS[name]), processor_for(TARGETS[name]))
