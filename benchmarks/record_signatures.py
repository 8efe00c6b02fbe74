"""Records the signatures of MindSpore's public names, which the frontend's rows are held to.

    benchmarks/reference mindspore-1.0 benchmarks/record_signatures.py
    benchmarks/reference mindspore-2.10 benchmarks/record_signatures.py

A line of the result is a namespace and a signature, spelled as a row spells it. A name with
overloads has a line for each. A class has its constructor's parameters, then those of its call.
`...` stands for what could not be found out.
"""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import mindspore

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "frontends" / "mindspore" / "signatures"
MODULES = """ops ops.functional ops.composite ops.operations nn numpy scipy.linalg mint mint.nn
    mint.nn.functional mint.optim mint.linalg mint.special experimental.optim
    experimental.optim.lr_scheduler"""
ANY = "(*args, **kwargs)"


def shown_default(value):
    """As a row writes it: element types go by their bare names."""
    if isinstance(value, mindspore.dtype.Type):
        return str(value).lower().replace("bool", "bool_")
    text = repr(value)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text if text in ("inf", "-inf", "nan") else "..."
    return text.replace('"', "'")


class Shown:
    def __init__(self, value):
        self.text = shown_default(value)

    def __repr__(self):
        return self.text


def from_code(function, skip=0):
    try:
        # In 1.0 a primitive's decorator hides its signature.
        signature = inspect.signature(getattr(function, "decorated_func", function))
    except (TypeError, ValueError):
        return ANY
    parameters = list(signature.parameters.values())
    if parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        parameters = parameters[skip:]
    plain = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else Shown(p.default))
        for p in parameters
    ]
    return str(inspect.Signature(plain))


def from_docstring(name, item):
    """Functions that are written in C++ have their overloads only there."""
    doc = textwrap.dedent(item.__doc__ or "")
    start = r"(?m)^\s*(?:\.\. (?:function|method):: )?(?:[\w.]+\.)?"
    found = re.findall(start + rf"{name}(\(.*?\))(?: *->.*)?$", doc)
    cleaned = (re.sub(r"\b(mindspore|mstype|ms)\.|\bself\b,? ?", "", x) for x in found)
    return list(dict.fromkeys(x.replace('"', "'") for x in cleaned if parses(x)))


def parses(parameters):
    try:
        ast.parse(f"def f{parameters}: pass")
    except SyntaxError:
        return False
    return True


def of_function(name, item, skip=0):
    own = from_code(item, skip)
    return (own == ANY and from_docstring(name, item)) or [own.replace(ANY, "(...)")]


def of_class(item):
    made = from_code(item.__init__, 1)
    call = item.construct if issubclass(item, mindspore.nn.Cell) else item.__call__
    called = from_code(call, 1) if inspect.isfunction(call) else ANY
    return [(made + called.replace("(*args)", ANY)).replace(ANY, "(...)")]


def of_module(path):
    try:
        module = importlib.import_module(f"mindspore.{path}")
    except ImportError:
        return
    for name, item in sorted(vars(module).items()):
        home = getattr(item, "__module__", None) or ""
        if name[0] != "_" and callable(item) and home.startswith("mindspore"):
            if path.startswith("mint") and name.endswith(("_ext", "_op")):
                continue
            if not isinstance(item, mindspore.dtype.Type):
                found = of_class(item) if inspect.isclass(item) else of_function(name, item)
                yield from (f"{name}{text}" for text in found)


def of_tensor():
    for name in dir(mindspore.Tensor):
        if name[0] != "_":
            item = getattr(mindspore.Tensor, name)
            found = of_function(name, item, 1) if callable(item) else [""]
            yield from (f"{name}{text}" for text in found)


def lines():
    for path in MODULES.split():
        # Scripts find all of these under `ops`, though 1.0 had them only in its modules.
        namespace = "ops" if path.startswith("ops.") else path
        yield from (f"{namespace} {text}" for text in of_module(path))
    yield from (f"Tensor {text}" for text in of_tensor())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    release = ".".join(mindspore.__version__.split(".")[:2])
    (FOLDER / f"{release}.txt").write_text("".join(f"{x}\n" for x in dict.fromkeys(lines())))
