"""Records which MindSpore releases have each name, import path and keyword.

    python benchmarks/record_names.py

Gradloom reads the result to tell which release a script was written for. Every release lists what
it has, and is then asked about all that the others listed, as a listing misses aliases and what is
loaded on demand. `reference` installs the releases.
"""

import functools
import importlib
import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TABLE = HERE.parent / "frontends" / "mindspore" / "_core" / "release" / "availability.json"
RELEASES = ["1.0", "1.7", "1.10", "2.0", "2.10"]
PACKAGES = {
    "amp",
    "common",
    "communication",
    "compression",
    "context",
    "dataset",
    "nn",
    "numpy",
    "ops",
    "train",
}
"""Those that are listed in depth. Of the others, only that they exist."""
CLASSES = ["Model", "Tensor"]
"""Those whose methods are listed."""
MISSING, UNKNOWN = object(), object()


@functools.lru_cache(None)
def find(name):
    """What `import` or an attribute gives. UNKNOWN if it needs a package that is not installed."""
    path, _, last = name.rpartition(".")
    owner = find(path) if path else MISSING
    if path and (owner is MISSING or owner is UNKNOWN):
        return owner
    if path and hasattr(owner, last):
        return getattr(owner, last)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return MISSING if (name + ".").startswith(f"{error.name}.") else UNKNOWN
    except Exception:
        return UNKNOWN


def exists(name):
    if find(name) is not MISSING:
        return True
    # A function may hide the module of the same name from attributes, but not from `import`.
    path, _, last = name.rpartition(".")
    return name in sys.modules or hasattr(sys.modules.get(path), last)


def keywords(item):
    """None if it may take any."""
    function = item.__init__ if inspect.isclass(item) else item
    try:
        # In 1.0 a primitive's decorator hides its signature.
        signature = inspect.signature(getattr(function, "decorated_func", function))
    except (TypeError, ValueError):
        return None
    parameters = signature.parameters.values()
    if any(x.kind == x.VAR_KEYWORD for x in parameters):
        return None
    return [x.name for x in parameters if x.kind != x.VAR_POSITIONAL and x.name != "self"]


def has(name):
    if not name.endswith("="):
        return exists(name)
    path, _, keyword = name[:-1].rpartition(".")
    taken = keywords(find(path))
    return exists(path) and (taken is None or keyword in taken)


def modules():
    root = Path(find("mindspore").__file__).parent
    for file in sorted(root.rglob("*.py")):
        parts = [x for x in file.relative_to(root).with_suffix("").parts if x != "__init__"]
        if not any(x.startswith("_") for x in parts) and (len(parts) < 2 or parts[0] in PACKAGES):
            yield ".".join(["mindspore", *parts]), not parts or parts[0] in PACKAGES


def members(path, depth):
    """The names under a module or class. `depth` is how many modules to enter by attribute."""
    owner = find(path)
    for last in dir(owner) if inspect.ismodule(owner) or inspect.isclass(owner) else []:
        name, item = f"{path}.{last}", getattr(owner, last, None)
        home = item.__name__ if inspect.ismodule(item) else getattr(item, "__module__", None)
        if last.startswith("_") or not str(home or "mindspore").startswith("mindspore"):
            continue
        is_file = hasattr(owner, "__file__") and not owner.__file__.endswith("__init__.py")
        if is_file and path.count(".") > 2 and home != path:
            continue  # What an inner file merely imports, scripts do not take from it.
        yield name
        if inspect.isclass(item) or inspect.isfunction(item):
            yield from (f"{name}.{keyword}=" for keyword in keywords(item) or [])
        if last in CLASSES and path in ("mindspore", "mindspore.train", "mindspore.train.model"):
            yield from members(name, 0)
        elif depth and inspect.ismodule(item) and PACKAGES.intersection(home.split(".")[1:2]):
            yield from members(name, depth - 1)


def listing():
    for path, in_depth in modules():
        yield path
        if in_depth:
            yield from members(path, int(path == "mindspore"))


def ask(release, names):
    """Those of the names that a release has, or with no names, its listing."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "names.json")
        file.write_text(json.dumps(names))
        command = [HERE / "reference", f"mindspore-{release}", Path(__file__).resolve(), file]
        subprocess.run(command, cwd=folder, check=True)
        return set(json.loads(file.read_text()))


def answer(file):
    names = json.loads(file.read_text())
    own = list(listing())  # It also imports every module, so no answer depends on the order.
    file.write_text(json.dumps([name for name in names if has(name)] if names else own))


def record():
    names = sorted(set().union(*(ask(release, []) for release in RELEASES)))
    found = {release: ask(release, names) for release in RELEASES}
    releases = {name: " ".join(x for x in RELEASES if name in found[x]) for name in names}
    table = {}
    for name in names:
        path, _, last = name.rpartition(".")
        # What comes and goes with its owner says nothing more than the owner does.
        if path and releases[name] not in ("", " ".join(RELEASES), releases.get(path)):
            table.setdefault(path, {}).setdefault(releases[name], []).append(last)
    lines = [
        f'"{path}":' + json.dumps({k: " ".join(v) for k, v in row.items()}, separators=",:")
        for path, row in table.items()
    ]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    answer(Path(sys.argv[1])) if sys.argv[1:] else record()
