"""`gradloom export`: a CNTK model or an IR file as ONNX, with no script."""

import argparse
import difflib
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir.parser import load_graph
from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order
from gradloom.frontends.cntk._modelfile import reading
from gradloom.frontends.cntk._modelfile.writing import write_file
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import without_script
from gradloom.tools.inspection.formats import Format, format_of, require_other_file

_FROM_A_SCRIPT = (
    "load the weights in a script and call mindspore.export(net, x, file_format='ONNX')"
)
_INSTEAD = {
    Format.CHECKPOINT: f"it has no graph, so {_FROM_A_SCRIPT}",
    Format.TRAINER_STATE: "export the model beside it, whose name lacks the .ckp",
    Format.DUMP: "name a CNTK model or an IR file",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a CNTK model or an IR file")
    parser.add_argument(
        "-o", dest="target", type=Path, required=True, metavar="OUT.onnx", help="the file to write"
    )
    parser.add_argument(
        "--node",
        dest="nodes",
        action="append",
        default=[],
        metavar="NAME",
        help="make this node an output, in place of the model's own; may be repeated",
    )


def main(args: argparse.Namespace) -> int:
    found = format_of(args.model)
    if found in _INSTEAD:
        raise GradloomError(f"{args.model} is {found.value}; {_INSTEAD[found]}")
    require_other_file(args.target, args.model)
    export = _export_graph if found is Format.IR else _export_model
    with without_script():
        export(args.model, list(dict.fromkeys(args.nodes)), args.target)
    return 0


# The exporter is imported late, so that --help works without the optional onnx package.


def _export_model(path: Path, names: list[str], target: Path) -> None:
    from gradloom.frontends.cntk._modelfile.onnx_file import save_onnx, write_onnx

    with reading.explaining(str(path)):
        top = reading.dictionary(path.read_bytes())
    root = reading.build(top, str(path), user_functions=False)
    if names:
        write_onnx([x for name in names for x in _outputs_named(root, name, path)], target)
    else:
        save_onnx(root, target)


def _outputs_named(root: FunctionNode, name: str, path: Path) -> list[Variable]:
    """The nodes inside a block have no value outside it, so they are not searched."""
    outputs = [x for node in in_order(root.outputs) for x in node.outputs]
    found = [x for x in outputs if x.name == name]
    if len(found) > 1:
        raise GradloomError(f"{path} has {len(found)} nodes named '{name}'")
    if not found:
        raise _no_node(path, name, [x.name for x in outputs])
    return found


def _export_graph(path: Path, names: list[str], target: Path) -> None:
    from gradloom.compiler.export import Traced, to_onnx

    graph = load_graph(path, locate=True)
    if graph.state:
        raise GradloomError(f"{path} has state, whose values are not in IR text; {_FROM_A_SCRIPT}")
    values = {x.name: x for node in graph.nodes for x in node.outputs if x.name}
    if missing := [name for name in names if name not in values]:
        raise _no_node(path, missing[0], list(values))
    graph.results = [values[name] for name in names] or graph.results
    if not graph.results:
        raise GradloomError(f"{path} has no results")
    kept = [[x.name or "" for x in side] for side in (graph.inputs, graph.results)]
    write_file(target, to_onnx(Traced(graph, {}), None, *kept).SerializeToString())


def _no_node(path: Path, name: str, names: list[str]) -> GradloomError:
    nearest = difflib.get_close_matches(name, set(names) - {""}, n=5, cutoff=0)
    hint = f"the nearest are {', '.join(nearest)}" if nearest else "none has a name"
    return GradloomError(f"{path} has no node named '{name}'; {hint}")
