"""Every target's code compiles, whether or not this machine can run it."""

import re

import pytest
from support.compare import trace
from support.random_graphs import random_case
from support.random_layers import convolution, random_convolution, random_matmul

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import TARGETS, Machine
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime.devices.cpu.executor import executor_source
from gradloom.runtime.devices.cpu.llvm_driver import object_code, optimized, target_machine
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
        text = target_machine(processor).emit_assembly(
            optimized(to_llvm(launch, target), processor)
        )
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
            assert object_code(to_llvm(launch, target), processor_for(target))


@pytest.mark.parametrize("name", TARGETS)
def test_the_executor_compiles(name):
    assert object_code(executor_source(TARGETS[name]), processor_for(TARGETS[name]))


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("avx512-vnni", "vpdpbusd"),
        ("avx2-vnni", "vpdpbusd"),
        ("avx2", "vpmaddwd"),
        ("neon-dot", "sdot"),
        ("neon", "adalp|addlp"),
    ],
)
def test_integer_products_use_the_targets_instruction(name, instruction):
    target, processor = TARGETS[name], processor_for(TARGETS[name])
    types = [TensorType(DType.U8, (2, 32, 7, 7)), TensorType(DType.I8, (32, 32, 3, 3))]
    *_, launch = launches(trace(ops.ConvInteger(), *types, TensorType(DType.U8)), target)
    module = optimized(to_llvm(launch, target), processor)
    assert re.search(instruction, target_machine(processor).emit_assembly(module))
