"""`gradloom run FILE.ir`: runs a saved graph once, with no frontend."""

import argparse
import itertools
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError, OpError
from gradloom.compiler.ir import Array, Graph, TensorType, verify
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.parser import load_graph
from gradloom.compiler.ir.printer import param_names, print_sizes
from gradloom.compiler.ir.sizing import specialized
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.program import arrays_by_name, sizes_of
from gradloom.runtime.system.files import atomic_writer
from gradloom.runtime.system.job import current_job
from gradloom.tools.commands.run import add_settings, apply_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.ir", help="a graph in text form")
    parser.add_argument(
        "--inputs", type=Path, metavar="X.npz", help="the inputs and the state, by their names"
    )
    parser.add_argument(
        "--outputs", type=Path, metavar="Y.npz", help="write the results and the new state there"
    )
    add_settings(parser)


def main(args: argparse.Namespace) -> int:
    apply_settings(args)
    graph = load_graph(args.file, locate=True)
    given = _read_arrays(args.inputs) if args.inputs else {}
    try:
        values = _bound(graph, given)
    except OpError as error:
        raise OpError(f"{args.inputs or 'without --inputs'}: {error}") from None
    outcome = _run(_at_sizes_of_batch(graph, values), values)
    if current_job().rank == 0:
        if args.outputs:
            _write_arrays(args.outputs, outcome)
        for name in list(outcome)[: len(graph.results)]:
            text = np.array2string(outcome[name], threshold=20, edgeitems=2, separator=", ")
            print(f"{name}: {TensorType.of(outcome[name])} = {text}")
    return 0


def _columns(graph: Graph) -> dict[str, TensorType]:
    """What a sunk graph reads from its queue."""
    readers = (node.op.types for node in graph.walk() if isinstance(node.op, ops.Dequeue))
    return {f"batch_{number}": type for number, type in enumerate(next(readers, ()))}


def _wanted(graph: Graph) -> dict[str, TensorType]:
    return {name: param.type for param, name in param_names(graph).items()} | _columns(graph)


def _at_sizes_of_batch(graph: Graph, values: Mapping[str, Array]) -> Graph:
    """A sunk graph's inputs do not tell its sizes, and here it meets only one batch."""
    if not (graph.sizes and _columns(graph)):
        return graph
    sizes = sizes_of(_wanted(graph), values)
    if guard := broken(graph.guards, sizes):
        raise OpError(f"@{graph.name} needs {guard}, but was given {print_sizes(sizes)}")
    static = specialized(graph, sizes)
    verify(static)
    return static


def _bound(graph: Graph, given: Mapping[str, Array]) -> dict[str, Array]:
    """`np.savez` calls unnamed arrays arr_0, arr_1 and so on. They stand for the inputs."""
    names, wanted = param_names(graph), _wanted(graph)
    in_order = {f"arr_{number}": names[param] for number, param in enumerate(graph.inputs)}
    named = {name if name in wanted else in_order.get(name, name): given[name] for name in given}
    arrays = arrays_by_name(wanted, named)
    if unused := [name for name in named if name not in wanted and not name.startswith("result_")]:
        raise OpError(f"@{graph.name} has no parameter '{unused[0]}'")
    return dict(zip(wanted, arrays, strict=True))


def _run(graph: Graph, values: Mapping[str, Array]) -> dict[str, Array]:
    names = param_names(graph)
    state = {names[param]: State(values[names[param]]) for param in graph.state_params}
    executable = compile_graph(graph, list(state.values()))
    with BatchQueue(itertools.repeat([values[name] for name in _columns(graph)])) as queue:
        results = executable.run([values[names[param]] for param in graph.inputs], queue)
    numbered = {f"result_{number}": array for number, array in enumerate(results)}
    return numbered | {name: held.read() for name, held in state.items()}


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except OSError as error:
        raise GradloomError(f"{path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise GradloomError(f"{path}: not a whole .npz file of plain arrays: {error}") from None


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Unlike `np.savez`, this takes any name."""
    try:
        with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
    except OSError as error:
        raise GradloomError(f"cannot write {path}: {error.strerror}") from None


def command(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="gradloom run", allow_abbrev=False)
    add_arguments(parser)
    try:
        return main(parser.parse_args(words))
    except GradloomError as error:
        print(f"gradloom run: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(command(sys.argv[1:]))
