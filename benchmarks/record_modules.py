"""Records each module of MindSpore with the names that it holds, and where those are public.

    python benchmarks/record_modules.py

With the result, a script can import whatever its release has: by any path if Gradloom has the
name, and as a stand-in that refuses to be used if not. `reference` installs the releases.
"""

import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
TABLE = HERE.parent / "frontends" / "mindspore" / "_core" / "original_modules.json"
RELEASES = {"1.0": "1", "1.10": "1", "2.10": "2"}
HOMES = """. nn ops train amp numpy dataset dataset.vision dataset.transforms dataset.config
    common.initializer common.dtype common.api context communication boost experimental.optim
    experimental.optim.lr_scheduler mint mint.nn mint.nn.functional mint.optim scipy.linalg
    compression.quant _checkparam"""
INNER_WORKINGS = re.compile(
    r"\.(_?op_impl|_akg|_grad\w*|_vmap|bprop_mindir|_extends\.\w+\.|_extends\.graph|graph\._|run_check\.|lib"
    r"|(profiler|rewrite|mindrecord|explainer|tools|offline_debug|ops_generate)\.\w+\.?"
    r"|ops_generate|auto_generate\.|\w*_pb2|validators|__main__|_c_(?!expr)|tensor_method"
    r"|multitype_ops\.(?!_constexpr)\w)"
)
"""Only the outermost of these are recorded, and without their names."""


BETWEEN_RELEASES = {"parallel._transformer": "parallel", "nn.layer.flash_attention": "nn.layer"}
"""With their parents, modules that libraries import and that only early releases of 2 have."""


def modules(name="mindspore"):
    try:
        module = importlib.import_module(name)
    except BaseException:
        return
    yield name, module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if INNER_WORKINGS.search(f"{name}.{found.name}"):
            yield f"{name}.{found.name}", None
        else:
            yield from modules(f"{name}.{found.name}")


def short(module):
    return module.partition(".")[2] or "."


def describe(path, name, item, homes):
    """A module or a constant that the name is, or else the module in which it is public."""
    if inspect.ismodule(item):
        is_child = item.__name__ == f"{path}.{name}"
        if item.__name__.startswith("mindspore") and not is_child and "._" not in path:
            return f"module {short(item.__name__)}"
        return None
    if isinstance(item, (bool, int, float, str)) and type(item).__module__ == "builtins":
        is_plain = name.isupper() and name[0] != "_" and re.fullmatch(r"[-\w.]{1,30}", str(item))
        return f"value {json.dumps(item)}" if is_plain else None
    origin = str(getattr(item, "__module__", ""))
    home = next((x for x, module in homes.items() if vars(module).get(name) is item), None)
    is_generated = re.match(r"pyboost_|.*(Prim_|_op|_impl)$", name)
    if origin.startswith("mindspore") and (home or not is_generated):
        return home or short(origin)
    return None


def listing():
    found = dict(modules())
    homes = {short(x): found[x] for x in found if short(x) in HOMES.split()}
    homes = {x: homes[x] for x in HOMES.split() if x in homes}
    return {
        short(path): {
            name: describe(path, name, item, homes)
            for name, item in list(vars(module).items())
            if not name.startswith("__")
        }
        if module
        else {"*": short(path.rpartition(".")[0])}
        for path, module in found.items()
    }


def merged(listings):
    """By module, then by releases and description, the names. The latest description holds."""
    table = {}
    for path in sorted({path for _, found in listings for path in found}):
        names, groups = defaultdict(dict), defaultdict(list)
        for major, found in listings:
            for name, about in found.get(path, {}).items():
                if about:
                    names[name][major] = about
        for name, abouts in sorted(names.items()):
            groups[f"{''.join(sorted(abouts))} {abouts[max(abouts)]}"].append(name)
        majors = "".join(sorted({major for major, found in listings if path in found}))
        table[path] = {"": majors, **{key: " ".join(x) for key, x in sorted(groups.items())}}
    return table


def main():
    listings = [("2", {path: {"*": parent} for path, parent in BETWEEN_RELEASES.items()})]
    for release, major in RELEASES.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [HERE / "reference", f"mindspore-{release}", __file__, "listing.json"]
            subprocess.run(command, cwd=folder, check=True)
            listings.append((major, json.loads(Path(folder, "listing.json").read_text())))
    lines = (f"{json.dumps(path)}: {json.dumps(row)}" for path, row in merged(listings).items())
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(json.dumps(listing()))
    else:
        main()
