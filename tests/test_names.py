"""No two files or classes share a name, so that a name says which one is meant.

Two kinds are exempt: names that an original framework dictates, and one thing for two targets.
"""

import importlib
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = [
    path.relative_to(ROOT)
    for folder in ("compiler", "runtime", "frontends", "tools")
    for path in sorted((ROOT / folder).rglob("*.py"))
]
TARGETS = [("cpu", "cuda"), ("mindspore", "cntk")]
ORIGINAL_MODULES = re.compile(
    r"""frontends/(
        cntk/(contrib/netopt/quantization | device | io/transforms | logging/graph | random)
        | mindspore/(
            context | nn/layer/(normalization | pooling) | ops/composite/base
            | train/(model | summary) | (mint | scipy)/(\w+/)*\w+
            | dataset/(core/config | (text | transforms | vision)/(\w*transforms | utils))
        )
    )\.py""",
    re.VERBOSE,
)
"""Those of the originals' import paths that end in a name used elsewhere."""


def are_twins(paths):
    return len(paths) == 2 and any(
        first in a.parts and second in b.parts
        for first, second in TARGETS
        for a, b in (paths, paths[::-1])
    )


def clashes(named_paths):
    places = defaultdict(list)
    for name, path in named_paths:
        places[name].append(path)
    return {
        name: paths for name, paths in places.items() if len(paths) > 1 and not are_twins(paths)
    }


def classes_of_the_originals():
    """What the frontends export, as (name, frontend)."""
    found = set()
    for path in SOURCE:
        if path.parts[:2] in (("frontends", "mindspore"), ("frontends", "cntk")):
            name = ".".join(["gradloom", *path.with_suffix("").parts]).removesuffix(".__init__")
            exported = vars(importlib.import_module(name)).get("__all__", ())
            found.update((x, path.parts[1]) for x in exported)
    return found


def test_files():
    own = [x for x in SOURCE if x.stem != "__init__" and not ORIGINAL_MODULES.fullmatch(str(x))]
    assert clashes((path.name, path) for path in own) == {}


def test_classes():
    dictated = classes_of_the_originals()
    own = [
        (name, path)
        for path in SOURCE
        for name in re.findall(r"(?m)^class (\w+)", (ROOT / path).read_text())
        if (name, path.parts[1]) not in dictated
    ]
    assert clashes(own) == {}


def test_only_one_file_for_each_of_two_targets_is_exempt():
    cpu, cuda, other = (Path(folder, "draft.py") for folder in ("cpu", "cuda", "loops"))
    assert not clashes([("draft", cpu), ("draft", cuda)])
    assert clashes([("draft", cpu), ("draft", other)])
    assert clashes([("draft", cpu), ("draft", cuda), ("draft", other)])
