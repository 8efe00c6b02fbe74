"""Evaluates a sample's call, on Gradloom, on MindSpore or on PyTorch.

As a script it records: `sample_calls.py mindspore|torch CALLS.json RESULTS.jsonl`.
"""

import importlib
import json
import os
import signal
import sys
import types
import zlib

import numpy as np

TYPES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bfloat16"
TYPES += " complex64 complex128"


class MindSpore:
    def __init__(self):
        self.ms = importlib.import_module("mindspore")
        self.names = {x: getattr(self.ms, x) for x in TYPES.split() if hasattr(self.ms, x)}
        self.names |= {"ops": self.ms.ops, "nn": self.ms.nn, "Tensor": self.ms.Tensor}
        self.names |= {"COOTensor": self.ms.COOTensor, "CSRTensor": self.ms.CSRTensor}
        for module in ("numpy", "mint", "scipy.linalg"):
            importlib.import_module(f"mindspore.{module}")
        self.names |= {"numpy": self.ms.numpy, "mint": self.ms.mint, "scipy": self.ms.scipy}
        self.tensor, self.parameter = self.ms.Tensor, self.ms.Parameter

    def array(self, x):
        if not hasattr(x, "asnumpy"):
            return np.asarray(x)
        return (x.astype(self.ms.float32) if str(x.dtype) == "BFloat16" else x).asnumpy()

    def gradients(self, function, operands):
        found = self.ms.grad(function, tuple(range(len(operands))))(*operands)
        return list(found) if isinstance(found, tuple) else [found]


class PyTorch:
    """It stands in for the kernels that `mint` has only on Ascend."""

    def __init__(self):
        self.torch = torch = importlib.import_module("torch")
        self.names = {x: getattr(torch, x.rstrip("_")) for x in TYPES.split()}
        self.names |= {"mint": torch, "Tensor": torch.Tensor}
        self.tensor = self.parameter = lambda x: torch.as_tensor(x).clone()

    def array(self, x):
        if not self.torch.is_tensor(x):
            return np.asarray(x)
        return (x.float() if x.dtype is self.torch.bfloat16 else x).detach().resolve_conj().numpy()

    def gradients(self, function, operands):
        operands = [x.requires_grad_() for x in operands]
        return self.torch.autograd.grad(function(*operands), operands, materialize_grads=True)


def makers(tensor):
    """What a sample's arguments are written with. Each draws by its place in the sample."""

    def drawing(draw, usual):
        def make(place, *shape, dtype=usual, **limits):
            random = np.random.RandomState(zlib.crc32(place.encode()))
            return tensor(np.asarray(draw(random, shape, **limits)).astype(dtype))

        return make

    def complex_normal(random, shape):
        return random.standard_normal(shape) + 1j * random.standard_normal(shape)

    def positive_definite(random, shape):
        root = random.standard_normal(shape)
        return root @ np.swapaxes(root, -1, -2) + shape[-1] * np.eye(shape[-1])

    return {
        "normal": drawing(lambda random, shape: random.standard_normal(shape), "f4"),
        "uniform": drawing(lambda r, shape, low=0.1, high=0.9: r.uniform(low, high, shape), "f4"),
        "integers": drawing(lambda r, shape, low=0, high=5: r.randint(low, high, shape), "i4"),
        "mask": drawing(lambda random, shape: random.random_sample(shape) < 0.5, "?"),
        "complex_normal": drawing(complex_normal, "c8"),
        "positive_definite": drawing(positive_definite, "f4"),
        "tensor": lambda place, data, dtype="f4": tensor(np.array(data, dtype)),
    }


def leaves(tree):
    if hasattr(type(tree), "to_tuple"):  # A sparse tensor, whose shape comes last.
        return list(tree.to_tuple()[:-1])
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [] if tree is None else [tree]


def is_float(x):
    return hasattr(x, "shape") and "float" in str(x.dtype).lower()


class Call:
    """The text of a call, as a function of the tensors in it."""

    def __init__(self, framework, text):
        self.framework, self._code = framework, compile(text, text[:60], "eval")
        self.arrays, self._updated = [], []
        self._evaluate(lambda x: self.arrays.append(x) or framework.tensor(x), dry=True)

    def _evaluate(self, tensor, dry=False):
        def parameter(x):
            self._updated.append(made := self.framework.parameter(x))
            return made

        self._updated = []
        names = self.framework.names | makers(tensor) | {"np": np, "inf": np.inf, "nan": np.nan}
        if dry:
            anything = Anything()
            names |= dict.fromkeys(["COOTensor", "CSRTensor"], anything)
            names |= dict.fromkeys(["ops", "nn", "numpy", "mint", "scipy", "Tensor"], anything)
        return eval(self._code, names | {"parameter": parameter})

    def operands(self):
        return [self.framework.tensor(x.copy()) for x in self.arrays]

    def results(self, *operands):
        """With what the call left in its parameters."""
        remaining = iter(operands)
        return tuple(leaves([self._evaluate(lambda _: next(remaining)), self._updated]))

    def weighted_sum(self, *floats):
        """A scalar that depends on every float result, as a function of the float operands."""
        remaining = iter(floats)
        operands = [next(remaining) if is_float(x) else x for x in self.operands()]
        total = 0
        for y in filter(is_float, self.results(*operands)):
            weights = np.random.RandomState(7).uniform(0.5, 1.5, tuple(y.shape)).astype("f4")
            total = total + (y * self.framework.tensor(np.asarray(weights))).sum()
        return total

    def gradients(self):
        return self.framework.gradients(self.weighted_sum, list(filter(is_float, self.operands())))


class Anything(types.SimpleNamespace):
    """Lets a call's arguments be evaluated without the call."""

    def __getattr__(self, name):
        return self

    def __call__(self, *args, **kwargs):
        return self


def encoded(framework, items):
    found = []
    for array in map(framework.array, items):
        flat = array.ravel()
        flat = np.stack([flat.real, flat.imag], 1).ravel() if array.dtype.kind == "c" else flat
        numbers = [float(f"{x:.7g}") for x in flat] if flat.dtype.kind == "f" else flat.tolist()
        found.append([array.dtype.name, list(array.shape), numbers])
    return found


def record(framework, text, wants_gradients, write):
    """The values are written first, since a gradient may end the process."""
    entry = {"call": text}
    try:
        call = Call(framework, text)
        entry["values"] = encoded(framework, call.results(*call.operands()))
        write(entry)
        if wants_gradients:
            entry["gradients"] = encoded(framework, call.gradients())
    except Exception as error:
        entry["error"] = " ".join(str(error).split())[:160]
    write(entry)


def record_all(framework, calls, target):
    """In a child process, which is started again after a call that crashes it."""
    done = 0
    while done < len(calls):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            with open(target, "a", buffering=1) as results:
                for text, wants_gradients in calls[done:]:
                    os.write(writer, b".")
                    signal.alarm(30)
                    record(
                        framework,
                        text,
                        wants_gradients,
                        lambda x: print(json.dumps(x), file=results),
                    )
            os._exit(0)
        os.close(writer)
        with open(reader, "rb") as progress:
            done += max(len(progress.read()), 1)
        os.waitpid(child, 0)


if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    with open(source) as file:
        record_all({"mindspore": MindSpore, "torch": PyTorch}[peer](), json.load(file), target)
