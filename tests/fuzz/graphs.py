"""Holds every pass and the CPU device to the reference, on seeded random graphs.

    python tests/fuzz/graphs.py [--count N] [--first SEED] [--jobs N] [--symbolic] [--emulator]

Each seed picks a graph, an instruction set, cache sizes and a number of threads. Every stage of the
pipeline is interpreted, gradients are held to finite differences, and the kernels run against guard
pages. A seed that fails is printed, and `--first SEED --count 1` repeats it.

With `--symbolic`, each graph has symbolic extents and one executable runs it at several sizes. The
report says how many were compiled only once, and why the others were not.
"""

import argparse
import faulthandler
import os
import random
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import emulator
from support.compare import assert_same, interpret, random_arguments, run_on
from support.guard_pages import guard_pages
from support.random_graphs import REAL_TYPES, is_tame, random_case
from support.random_layers import random_convolution, random_integer_layer, random_matmul
from support.random_symbolic import symbolic_case

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.errors import CheckError
from gradloom.compiler.ir import DType, print_graph, verify
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.dims import NeedsNumberError
from gradloom.compiler.ir.printer import print_sizes, structure
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime import State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cpu import llvm_driver, processor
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
    size = random.Random(seed).choice([3, 4, 5, 6, 12])
    return random_case(f"fuzz{seed}", size=size, dtypes=dtypes_of(machine))


def dtypes_of(machine):
    return [x for x in REAL_TYPES if x is not DType.F16 or machine.target.converts_halves]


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


def machine_of(seed):
    rng = random.Random(f"machine{seed}")
    caches = rng.choice([(32 << 10, 1 << 20), (32 << 10, 512 << 10), (4 << 10, 32 << 10)])
    return Machine(rng.choice(processor.usable_targets()), rng.choice([1, 2, 3, 16]), *caches)


@contextmanager
def guarded_cpu(seed):
    machine = machine_of(seed)
    with (
        guard_pages("start" if seed % 5 == 0 else "end"),
        patch.object(processor, "machine", lambda: machine),
        patch.object(llvm_driver, "_MODULES_PER_WORKER", 10**6),  # Its cores are made up.
    ):
        yield "cpu"


@contextmanager
def emulated_gpu(seed):
    emulator.install()
    yield "cuda"


def check(seed, device):
    graph, arguments = case(seed, machine_of(seed))
    expected = interpret(graph, arguments)
    check_passes(graph, arguments, expected)
    with device(seed) as name:
        assert_same(run_on(name, graph, arguments), expected, graph)
    return []


def check_symbolic(seed, device):
    """Gives what there is to count. One graph in 6 is a layer large enough to be blocked."""
    layer = {1: "convolution", 7: "convolution", 13: "matmul"}.get(seed % 18)
    size = random.Random(seed).choice([2, 3, 4, 5, 8])
    drawn = symbolic_case(seed, size=size, dtypes=dtypes_of(machine_of(seed)), layer=layer)
    graph, trials = drawn.graph, drawn.trial_sizes(5)
    given = dict(zip(graph.params, drawn.arguments(graph.sizes), strict=True))
    with device(seed) as name, pins() as pinned_at:
        statistics = get_device(name).statistics
        state, before = {x: State(given[x]) for x in graph.state_params}, statistics.graphs_compiled
        executable = compile_graph(graph, list(state.values()), device=name)
        notes = [check_at(sizes, drawn, executable, state) for sizes in trials]
    if statistics.graphs_compiled - before == 1:
        return [*notes, "graphs compiled once"]
    cause = f"a number needed at {pinned_at[0]}" if pinned_at else "a guard of a pass or a kernel"
    return [*notes, f"graphs compiled again for {cause}"]


def check_at(sizes, drawn, executable, state):
    graph, arguments = drawn.graph, drawn.arguments(sizes)
    static, given = specialized(graph, sizes), dict(zip(graph.params, arguments, strict=True))
    try:
        expected = interpret(static, arguments)
    except CheckError:
        return "runs left out, because a check stops them"
    for param in graph.updates:
        state[param].write(given[param])
    try:
        results = executable.run([given[x] for x in graph.inputs])
        assert_same([*results, *(held.read() for held in state.values())], expected)
    except Exception as error:
        is_about_values = isinstance(error, AssertionError | CheckError)
        if is_about_values and not is_tame(run_passes(static, ["autodiff"]), arguments):
            return "runs left out, because rounding decides them"
        error.add_note(f"at {print_sizes(sizes)}, in\n{print_graph(graph)}")
        if is_about_values:
            blame_a_pass(graph, sizes, arguments, expected)
        raise
    return "runs agree"


def blame_a_pass(graph, sizes, arguments, expected):
    def after_pass(name, stage, context):
        verify(stage)
        if not broken(stage.guards, sizes):
            print(f"checking {name}", file=sys.stderr)
            assert_same(interpret(specialized(stage, sizes), arguments), expected, stage)

    with suppress(NeedsNumberError):
        run_passes(graph, [*graph_passes(), *LOWERING], after_pass)


@contextmanager
def pins():
    """Lists the lines that could not go on without a symbol's value."""
    places, start = [], NeedsNumberError.__init__

    def noted(error, *args):
        frames = traceback.extract_stack()[:-1]
        frame = next(x for x in frames[::-1] if Path(x.filename).parent.name != "ir")
        places.append(f"{Path(*Path(frame.filename).parts[-2:])}:{frame.lineno}")
        start(error, *args)

    with patch.object(NeedsNumberError, "__init__", noted):
        yield places


def work(seeds, args):
    """Says which seed it is at, so that a crash or a hang has one."""
    faulthandler.enable()
    device = emulated_gpu if args.emulator else guarded_cpu
    for seed in seeds:
        print("trying", seed, flush=True)
        faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
        try:
            for note in (check_symbolic if args.symbolic else check)(seed, device):
                print("noted", seed, note, flush=True)
        except Exception:
            print("failed", seed, flush=True)
            traceback.print_exc()


def outcome_of(seeds, flags):
    """The seeds that failed, and the notes."""
    failed, notes = [], Counter()
    while seeds:
        words = [__file__, "--here", "--first", seeds.start, "--count", len(seeds), *flags]
        with tempfile.TemporaryDirectory() as cache:
            variables = {settings.CACHE: cache, "OPENBLAS_NUM_THREADS": "1"}
            done = subprocess.run(
                [sys.executable, *map(str, words)],
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | variables,
            )
        lines = [line.split(" ", 2) for line in done.stdout.splitlines()] or [("", seeds.start)]
        failed += [int(line[1]) for line in lines if line[0] == "failed"]
        notes.update(line[2] for line in lines if line[0] == "noted")
        failed += [int(lines[-1][1])] * bool(done.returncode)
        seeds = range(int(lines[-1][1]) + 1, seeds.stop)
    return failed, notes


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=resources.thread_count())
    parser.add_argument("--here", action="store_true", help="use no other process, for a debugger")
    parser.add_argument("--symbolic", action="store_true", help="run each graph at several sizes")
    parser.add_argument("--emulator", action="store_true", help="use the emulated GPU, not the CPU")
    args = parser.parse_args()
    seeds, failed, notes = range(args.first, args.first + args.count), [], Counter()
    if args.here:
        return work(seeds, args)
    flags = [f"--{name}" for name in ("symbolic", "emulator") if getattr(args, name)]
    parts = [seeds[n : n + _SEEDS_PER_PROCESS] for n in range(0, len(seeds), _SEEDS_PER_PROCESS)]
    with ThreadPoolExecutor(args.jobs) as threads:
        outcomes = threads.map(lambda part: outcome_of(part, flags), parts)
        for part, (found, noted) in zip(parts, outcomes, strict=True):
            failed += found
            notes += noted
            print(f"{part.stop - args.first} graphs; failed seeds: {failed or 'none'}", flush=True)
    for note, count in notes.most_common():
        print(f"{count:8} {note}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
