"""Holds every pass and the CPU device to the reference, on seeded random graphs.

    python tests/fuzz/graphs.py [--count N] [--first SEED] [--jobs N]

Each seed picks a graph, an instruction set, cache sizes and a number of threads. Every stage of the
pipeline is interpreted, gradients are held to finite differences, and the kernels run against guard
pages. A seed that fails is printed, and `--first SEED --count 1` repeats it.
"""

import argparse
import faulthandler
import os
import random
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.compare import assert_same, interpret, random_arguments, run_on
from support.guard_pages import guard_pages
from support.random_graphs import random_case
from support.random_layers import random_convolution, random_integer_layer, random_matmul

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.ir import DType, verify
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.system import resources, settings

_SEEDS_PER_PROCESS = 200
"""Machine code is never unloaded, and a crash loses no more than it must."""
_PATIENCE_SECONDS = 600


def case(seed, machine):
    """Mostly small graphs of every op. One in 24 is a layer large enough to be blocked."""
    if seed % 24 == 5:
        if seed // 24 % 5 == 4:
            return random_integer_layer(seed)
        graph = (random_matmul if seed // 24 % 5 == 3 else random_convolution)(seed)
        return graph, random_arguments(graph)
    dtypes = [x for x in DType if x is not DType.F16 or machine.target.converts_halves]
    return random_case(
        f"fuzz{seed}", size=random.Random(seed).choice([3, 4, 5, 6, 12]), dtypes=dtypes
    )


def check_passes(graph, arguments, expected):
    seen = {structure(graph)}

    def after_pass(name, stage, context):
        verify(stage)
        if (text := structure(stage)) not in seen:
            seen.add(text)
            assert_same(interpret(stage, arguments), expected, stage)

    run_passes(graph, [*graph_passes(), *LOWERING], after_pass)
    if any(isinstance(node.op, ops.Grad) for node in graph.walk()):
        check_same_values(graph, run_passes(graph, ["autodiff"]))


def check(seed):
    rng = random.Random(f"machine{seed}")
    caches = rng.choice([(32 << 10, 1 << 20), (32 << 10, 512 << 10), (4 << 10, 32 << 10)])
    machine = Machine(rng.choice(processor.usable_targets()), rng.choice([1, 2, 3, 16]), *caches)
    graph, arguments = case(seed, machine)
    expected = interpret(graph, arguments)
    check_passes(graph, arguments, expected)
    with (
        guard_pages("start" if seed % 5 == 0 else "end"),
        patch.object(processor, "machine", lambda: machine),
    ):
        assert_same(run_on("cpu", graph, arguments), expected, graph)


def work(seeds):
    """Says which seed it is at, so that a crash or a hang has one."""
    faulthandler.enable()
    for seed in seeds:
        print("trying", seed, flush=True)
        faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
        try:
            check(seed)
        except Exception:
            print("failed", seed, flush=True)
            traceback.print_exc()


def failures_among(seeds):
    failed = []
    while seeds:
        words = [__file__, "--here", "--first", seeds.start, "--count", len(seeds)]
        with tempfile.TemporaryDirectory() as cache:
            variables = {settings.CACHE: cache, "OPENBLAS_NUM_THREADS": "1"}
            done = subprocess.run(
                [sys.executable, *map(str, words)],
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | variables,
            )
        lines = [line.split() for line in done.stdout.splitlines()] or [("", seeds.start)]
        failed += [int(seed) for word, seed in lines if word == "failed"]
        failed += [int(lines[-1][1])] * bool(done.returncode)
        seeds = range(int(lines[-1][1]) + 1, seeds.stop)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=resources.thread_count())
    parser.add_argument("--here", action="store_true", help="use no other process, for a debugger")
    args = parser.parse_args()
    seeds, failed = range(args.first, args.first + args.count), []
    if args.here:
        return work(seeds)
    parts = [seeds[n : n + _SEEDS_PER_PROCESS] for n in range(0, len(seeds), _SEEDS_PER_PROCESS)]
    with ThreadPoolExecutor(args.jobs) as threads:
        for part, found in zip(parts, threads.map(failures_among, parts), strict=True):
            failed += found
            print(f"{part.stop - args.first} graphs; failed seeds: {failed or 'none'}", flush=True)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
