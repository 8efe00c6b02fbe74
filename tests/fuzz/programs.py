"""Random small programs that read and change Python state, views and arguments.

Each runs twice: as a compiled cell, and as plain Python on NumPy's arrays, where nothing is traced
or cached. After every call the results, the arguments, all the state and the output must agree.

Every third program gets arguments whose shapes change, and computes with their extents.

    python tests/fuzz/programs.py [COUNT [FIRST_SEED]]
"""

import contextlib
import io
import linecache
import os
import random
import re
import sys
from functools import partial
from types import MappingProxyType

import numpy as np

PRELUDE = """
import collections, dataclasses, functools, itertools, json, math, os, random
import numpy as np

level = 1
table, queue, names, items = {"a": 1, "b": 2}, collections.deque([1, 2]), {"a"}, [1, 2]
array, large, shared = np.ones(3, "f4"), np.ones(5000, "f4"), np.ones((2, 3), "f4")
tickets, generator, log = itertools.count(1), random.Random(1), []

class Base:
    rate = 1
    def scale(self):
        return self.gain

class Options(Base):
    def __init__(self):
        self.gain, self.w0, self.w1, self.kept, self.nested = 1, 1, 2, None, {"list": [1]}
    def scale(self):
        return super().scale() + 1
    @property
    def doubled(self):
        return 2 * self.gain
    @staticmethod
    def static():
        return level
    @classmethod
    def by_class(cls):
        return cls.rate
    def __call__(self):
        return self.w0
    def __getitem__(self, key):
        return self.w1
    def advance(self):
        self.gain = self.gain % 3 + 1
        return self.gain

class Slots:
    __slots__ = ("size",)

@dataclasses.dataclass
class Record:
    first: object
    second: object = None

def counter():
    count = 1
    def get():
        return count
    def bump():
        nonlocal count
        count = count % 3 + 1
    return get, bump

def by_default(options=table):
    return options["b"]

def raise_level():
    global level
    level = level % 3 + 1

@functools.lru_cache
def cached(n):
    return n + 1

options, slots, (get, bump) = Options(), Slots(), counter()
slots.size = 1
bound, partial = options.scale, functools.partial(by_default, table)

class Inner(Cell):
    def __init__(self):
        super().__init__()
        self.factor = 1
    def construct(self, x):
        return x * self.factor

class Net(Cell):
    def __init__(self):
        super().__init__()
        self.inner, self.beta, self.seen = Inner(), 1.0, None
        self.weight = parameter(np.ones((2, 3), np.float32))
        self.state, self.lent = tensor(np.ones((2, 3), np.float32)), from_numpy(shared)
        self.row = self.state[0]
    def construct(self, x, y, step, box):
        a, b = x * 1, y + 1
        v, k = a[-1], 1
"""

NUMBERS = """level | table["a"] | queue[-1] | len(names) | items[0] | len(items) | float(array[1])
    | float(large[4000]) | options.gain | options.scale() | options.doubled | Options.static()
    | options.by_class() | options() | options["any"] | options.nested["list"][0] | slots.size
    | get() | by_default() | bound() | partial() | cached(level) | getattr(options, f"w{level % 2}")
    | getattr(options, "extra", 0) | int(hasattr(self, "extra")) | self.beta | self.inner.factor
    | step | step % 2 | min(1, step / 2) | (2 if step > 1 else 1) | int(step) | -step
    | (1 if isinstance(step, float) else 2) | (1 if type(step) is int else 2) | len(box["list"])
    | box["number"] | (1 if x is y else 2) | (1 if x is self.state else 2) | sum(table.values())
    | abs(self.beta - step) | len(vars(options)) | round(self.beta) | 2 | 0.5 | k | k"""
EFFECTS = """next(tickets) % 3 | generator.randrange(3) | options.advance()
    | int(os.environ.get("FUZZED", 1)) | float(a[0, 0])"""
CHANGES = """raise_level() | bump() | options.advance() | table["a"] = N | table["b"] = N
    | queue.append(N) | names.add(N) | names.clear() | items[0] = N | items.append(1)
    | array[1] = N | large[4000] = N | options.gain = N | options.w0 = N | options.w1 = N
    | options.extra = N | Base.rate = N | Options.rate = N | slots.size = N | self.beta = N
    | self.beta = self.beta * 0.5 | self.inner.factor = N | self.extra = 1
    | options.nested["list"][0] = N | box["number"] = N | box["list"].append(1)
    | os.environ["FUZZED"] = str(int(N)) | self.state[0, 1] = N | self.state[1][0] += 1
    | self.row[2] = N | self.weight[0][1] = N | shared[0, 0] = N | self.lent[1] = N"""
TENSORS = """a | b | x | y | a | b | self.state | self.lent | self.weight * 1 | box["tensor"]
    | self.inner(a) | a * N | b + N | (a + b).clip(-9, 9) | a + v | b - self.row
    | x + tensor(array)"""
VIEWS = """W[0] | W[1] | W[0, :] | W.reshape(6)[2:5] | W.T[:, 1] | W[::-1][0]
    | W.reshape(3, 2)[:, 0] | W.T.reshape(6)[:3] | W[None][0, 1]"""
WRITTEN = """a | b | a | b | x | y | self.state | box["tensor"]"""
STATEMENTS = """a = T | b = T | a = T | v = V | v = V | v[1] = N | v[:] = V + 1 | W[0][1] += 1
    | W[1] = v * 1 | W[:, 0] = N | W.reshape(6)[4] = N | W.T[2][0] = N | assign(self.weight, T)
    | self.seen = T | options.kept = T | self.state = (T).clip(-9, 9) | log.append(T)
    | box["tensor"] = T | box["list"].append(T) | table["kept"] = T; del table["kept"]
    | print(float(N)) | C | C | k = N | k += 1"""
CONDITIONS = """a.sum() > 3 | (x > 1).any() | b[0, 0] < N | N > 1 | a.sum() > 3 and b.sum() > 3"""
RESULTS = """a | a, b | a, v | v, V | Record(a, [b, N]) | {"a": a, "n": N} | x, box | T, T
    | collections.OrderedDict(a=a) | Record(T, items)"""
NOISY = r"append|print|environ|clear|add|array\[1\] =|large\[4000\] =|0\] = N|box.*\] =|del "
ARGUMENTS = """fresh() | fresh() | kept | kept | other | stack[0] | stack[1] | self.state | last"""


class Writer:
    """Each capital letter in a template stands for a choice from one of the lists."""

    lists = MappingProxyType({"N": NUMBERS, "T": TENSORS, "V": VIEWS, "W": WRITTEN, "C": CHANGES})
    statements, conditions, results, opening = STATEMENTS, CONDITIONS, RESULTS, ()

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.is_quiet = self.rng.random() < 0.6
        """Whether it keeps to what a graph can repeat, so that most calls reuse a trace."""

    def pick(self, choices):
        if choices is NUMBERS and not self.is_quiet and self.rng.random() < 0.1:
            choices = EFFECTS
        allowed = [x for x in choices.split("|") if not (self.is_quiet and re.search(NOISY, x))]
        text = self.rng.choice(allowed).strip()
        words = []
        for word in filter(None, re.split(r"(\b[NTVWCEL]\b)", text)):
            is_choice = word in self.lists and not (words and words[-1].endswith("."))
            inner = self.pick(self.lists[word]) if is_choice else word
            words.append(f"({inner})" if is_choice and word != "C" else inner)
        return "".join(words)

    def block(self, count, indent):
        lines = []
        for _ in range(count):
            kind = self.rng.random() if indent < 16 else 1
            if kind < 0.14:
                lines.append(" " * indent + f"if {self.pick(self.conditions)}:")
                lines += self.block(self.rng.randint(1, 2), indent + 4)
                if self.rng.random() < 0.4:
                    lines += [" " * indent + "else:", *self.block(1, indent + 4)]
            elif kind < 0.17:
                lines += [" " * indent + "for _ in range(2):", *self.block(1, indent + 4)]
            elif kind < 0.19:
                lines += [
                    " " * indent + "while b.sum() > 12:",
                    " " * indent + "    b = b * 0.5 - 1",
                ]
            elif kind < 0.21:
                lines.append(" " * indent + f"if {self.pick(self.conditions)}: raise KeyError")
            else:
                lines.append(" " * indent + self.pick(self.statements))
        return lines

    def program(self):
        body = [*self.opening, *self.block(self.rng.randint(1, 5), 8)]
        body.append(f"        return {self.pick(self.results)}")
        return PRELUDE + "\n".join(body) + "\n"

    def script(self, program):
        """What the caller does. It mostly changes what the program mentions, and repeats itself."""
        body, steps = program.removeprefix(PRELUDE), []
        changes = [x.strip() for x in CHANGES.split("|")]
        near = [x for x in changes if any(w in body for w in _words(x))] or changes
        usual = [self.pick(ARGUMENTS), self.pick(ARGUMENTS), self.rng.choice(near)]
        steps_of = self.rng.choice([int, int, lambda n: n / 2, lambda n: 1])
        for number in range(self.rng.randint(8, 12)):
            x, y = (z if self.rng.random() < 0.85 else self.pick(ARGUMENTS) for z in usual[:2])
            step = steps_of(number) if self.rng.random() < 0.9 else 1.5
            steps.append(f"result = self({x}, {y}, {step}, box)")
            if self.rng.random() < 0.25:
                steps.append("scribble(result)")
            if self.rng.random() < 0.4:
                change = self.rng.choice(
                    [usual[2], self.rng.choice(near), self.rng.choice(changes)]
                )
                steps.append(change.replace("N", str(self.rng.choice([0, 2, 3, 0.5]))))
        return steps


EXTENTS = """r | c | c | x.shape[1] | a.shape[0] | v.shape[0] | a.size | c - 1 | (c + 1) // 2
    | c % 3 | r * c | max(r, c) | min(c, 4) | math.ceil(c / 2) | abs(r - c) | -(-c // 3) | c >> 1"""
PINNING = """len(a) | int(c / 2) | sum(range(c)) | len(str(a.shape)) | {2: 1}.get(c, 3) | c & 1
    | int(np.prod(a.shape)) | len([0] * c) | int(type(c) is int) | len(json.dumps([r, c]))"""
SIZED_NUMBERS = """E | E | E | E / 2 | E * 0.25 - 1 | E + step | step * E / 4 | (1 if E > 3 else 2)
    | (1 if r == c else 2) | int(isinstance(E, int)) | (1 if E / 4 < 1 else 2) | self.beta | 2 | k
    | self.state.shape[1] | L"""
SIZED_TENSORS = """a | b | x | y | a * N | b + N | (a + b).clip(-9, 9) | a * c / c | a[::-1] * 1
    | a + count(c) | b - count(r)[:, None] | a + ones((r, c)) | a + a.sum(0) | b - v.sum()
    | a.reshape(-1).reshape(r, c) * 1 | a.reshape(c, -1).T * 1 | a * (count(c) < E)
    | join([a[:, 1:], b[:, :1]], 1) | join([a, b], 1)[:, ::2] * 1 | a + self.state.sum()
    | a + a[b > 0].sum() | a + b[:, x[0] > 0].shape[1] | a + tensor(np.ones((r, c), "f4"))"""
SIZED_VIEWS = """W[0] | W[-1] | W[:, c - 1] | W[0, : E] | W[0, E :] | W[-1, -E :] | W[0, ::2]
    | W.T[c // 2] | W.reshape(-1)[c:] | W.reshape(r * c)[::-1] | W.reshape(c, r)[0] | W[0, 1:-1]"""
SIZED_STATEMENTS = """a = T | b = T | a = T | v = V | v = V | v[:1] = N | v[:] = v + 1
    | W[0][-1] += 1 | W[:, : E] = N | W[-1] = (T)[0] * 1 | W.reshape(-1)[r * c - 1] = N
    | a[b > 0] = N | k = N | k += E | self.seen = T | self.seen = N | options.kept = (E, [a.shape])
    | self.state = (T).clip(-9, 9) | log.append((E, a.shape)) | print(a.shape, E)
    | box["number"] = N | self.beta = E / 2"""
SIZED_CONDITIONS = """a.sum() > E | E > 3 | r == c | c % 2 | count(c).sum() > 5 | (x > 1).any()"""
SIZED_RESULTS = """a | a, b | a, v | v, V | Record(a, [E, N]) | {"a": a.shape, "n": N} | T, k
    | V, slice(E) | a[b > 0], E"""


class ResizingWriter(Writer):
    """Its programs work at any extents from 1 up."""

    lists = MappingProxyType(
        {"N": SIZED_NUMBERS, "T": SIZED_TENSORS, "V": SIZED_VIEWS, "W": "a | b | a | b | x | y"}
        | {"E": EXTENTS, "L": PINNING}
    )
    statements, conditions, results = SIZED_STATEMENTS, SIZED_CONDITIONS, SIZED_RESULTS
    opening = ("        r, c = x.shape",)

    def script(self, program):
        steps, rows = [], self.rng.choice([[2], [2, 3, 4], [1, 2, 3, 4, 5]])
        for number in range(self.rng.randint(8, 14)):
            shape = self.rng.choice(rows), self.rng.randint(1, 9)
            second = self.rng.choice([f"sized{shape}"] * 4 + ["last", f"sized{shape}[::-1]"])
            steps.append(f"result = self(sized{shape}, {second}, {number % 5}, box)")
            if self.rng.random() < 0.3:
                steps.append("scribble(result)")
        return steps


def _words(change):
    return set(re.findall(r"[a-z]\w+", change)) - {"self"}


class PlainCell:
    def __call__(self, *args):
        return self.construct(*args)


def on_numpy():
    def assign(target, value):
        target[...] = value

    same = {"tensor": np.array, "parameter": np.array, "from_numpy": np.asarray}
    made = {"ones": partial(np.ones, dtype="f4"), "count": partial(np.arange, dtype="f4")}
    return {"Cell": PlainCell, "assign": assign, "join": np.concatenate, **same, **made}


def on_gradloom():
    from gradloom.frontends import mindspore as ms

    return {
        "Cell": ms.nn.Cell,
        "assign": ms.ops.assign,
        "tensor": ms.Tensor,
        "join": ms.ops.concat,
        "ones": ms.ops.ones,
        "count": partial(ms.ops.arange, dtype=ms.float32),
        "parameter": lambda array: ms.Parameter(ms.Tensor(array)),
        "from_numpy": ms.Tensor.from_numpy,
    }


def shown(item):
    """As plain data. `tolist` leaves a tensor as it is, where `asnumpy` would share its memory."""
    if hasattr(item, "tolist"):
        return np.round(item.tolist(), 3).tolist()
    if isinstance(item, dict):
        return type(item).__name__, {key: shown(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return type(item).__name__, list(map(shown, item))
    if isinstance(item, int | float) and type(item).__module__ != "builtins":
        return repr(item) if type(item).__name__ == "_Size" else f"a stand-in for {item}"
    return shown(vars(item)) if hasattr(item, "__dataclass_fields__") else repr(item)


def scribble(item):
    """Write to all that a call gave, which shows what it shares with what."""
    if hasattr(item, "shape") and item.shape and item.size:
        item[(0,) * len(item.shape)] += 1
    elif isinstance(item, list | tuple | dict) or hasattr(item, "__dataclass_fields__"):
        parts = item if isinstance(item, list | tuple) else getattr(item, "__dict__", None) or item
        for part in list(parts.values() if isinstance(parts, dict) else parts):
            scribble(part)


STATE = """result, kept, other, stack, last, box, log, level, table, list(queue),
    sorted(map(repr, names)), items, array, shared, vars(options), slots.size, get(), Options.rate,
    self.beta, self.seen, self.state, self.row, self.lent, self.weight, self.inner.factor,
    repr(tickets)"""


def record(program, script, library, name):
    linecache.cache[name] = len(program), None, program.splitlines(True), name
    scope = {"__name__": "fuzzed", **library}
    exec(compile(program, name, "exec"), scope)
    numbers = np.random.default_rng(0)

    def sized(*shape):
        scope["last"] = library["tensor"](numbers.integers(-1, 3, shape).astype("f4"))
        return scope["last"]

    def fresh(*shape):
        return sized(*shape, 2, 3)

    scope.update(sized=sized)
    scope.update(self=scope["Net"](), stack=fresh(2), fresh=fresh, scribble=scribble, result=None)
    scope.update(kept=fresh(), other=fresh(), box={"tensor": fresh(), "list": [], "number": 1})
    os.environ.pop("FUZZED", None)
    for step in script:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(KeyError):
            exec(step, scope)
        yield step, printed.getvalue(), shown(eval(f"({STATE})", scope))
    os.environ.pop("FUZZED", None)


def check(seed):
    """Raises an AssertionError that shows the program, at the first difference."""
    writer = (ResizingWriter if seed % 3 == 2 else Writer)(seed)
    program = writer.program()
    script, name = writer.script(program), f"fuzzed_{seed}.py"
    expected = list(record(program, script, on_numpy(), name))
    body = program.removeprefix(PRELUDE)
    try:
        found = list(record(program, script, on_gradloom(), name))
    except Exception as error:
        raise AssertionError(f"seed {seed}:\n{body}\n{script}\n{error!r}") from error
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        names = [x.strip() for x in STATE.replace("repr, n", "").split(",")]
        triples = zip(
            [*names, "output"], [*ours[2][1], ours[1]], [*theirs[2][1], theirs[1]], strict=True
        )
        wrong = [f"{name} is {a}, not {b}" for name, a, b in triples if a != b]
        assert not wrong, "\n".join([f"seed {seed}:", body, *script[: number + 1], *wrong])


def main(count=5000, first=0):
    os.environ.update(GRADLOOM_MINDSPORE="2")
    os.environ.setdefault("GRADLOOM_DEVICE", "reference")
    failed = 0
    for seed in range(first, first + count):
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                check(seed)
        except AssertionError as error:
            failed += 1
            print(error, end="\n\n", flush=True)
    print(f"{count - failed} programs agree, {failed} differ")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
