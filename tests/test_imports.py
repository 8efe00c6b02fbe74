"""Imports point one way: tools, frontends, runtime, compiler. Frontends share only `common`."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["compiler", "runtime", "frontends", "tools"]
FRAMEWORKS = {"torch", "jax", "mindspore", "cntk"}


def imported_by(module, source):
    """Every dotted name that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def is_allowed(module, name):
    _, layer, part, *_ = module.split(".")
    top, other_layer, other_part, *_ = [*name.split("."), None, None]
    if top != "gradloom":
        return top not in FRAMEWORKS and top not in LAYERS
    if layer == other_layer == "frontends" and (ROOT / layer / str(other_part)).is_dir():
        # The package's own few functions serve every frontend, and no frontend imports them.
        return other_part in (part, "common") or part == "__init__"
    return other_layer in LAYERS[: LAYERS.index(layer) + 1]


def violations(module, source):
    return [name for name in imported_by(module, source) if not is_allowed(module, name)]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    found = {}
    for path in (ROOT / layer).rglob("*.py"):
        module = ".".join(["gradloom", *path.relative_to(ROOT).with_suffix("").parts])
        found[module] = violations(module, path.read_text())
    assert found
    assert {module: names for module, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("gradloom.compiler.ir.graph", "def f():\n from gradloom import runtime"),
        ("gradloom.runtime.state.state", "from ..frontends import common"),
        ("gradloom.frontends.common.tracing.trace", "import gradloom.frontends.mindspore.nn"),
        ("gradloom.frontends.cntk.layers", "from gradloom.frontends import mindspore"),
        ("gradloom.tools.commands.run", "import torch"),
    ],
)
def test_a_wrong_import_is_noticed(module, source):
    assert violations(module, source)
