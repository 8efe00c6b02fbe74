"""Random programs of loose ops, views, shared arrays, parameters and compiled calls.

Each runs with every op evaluated at once, and again with ops left pending. All that it reads must
agree: to the bit where NumPy runs the pending graphs, and to rounding where kernels do.

    python tests/fuzz/eager_programs.py [COUNT [FIRST_SEED]]
"""

import copy
import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from gradloom.frontends.common.tracing.eager import payoff, pending, recorder
from gradloom.runtime.system import recycling

NAMES = "abcdef"
# Each keeps the shape, and is continuous and bounded, so that rounding errors stay small.
EXPRESSIONS = [
    "{x} * {n} + {y} * 0.5",
    "{n} - {x} / 2",
    "ops.tanh({x} * {y})",
    "ops.gelu({x})",
    "ops.sin({x} ** {k})",
    "ops.maximum({x}, {n})",
    "ops.softmax({x}, {axis})",
    "{x} - {y}.mean({axis}, True)",
    "{x} / (1 + {y}.square().sum().sqrt())",
    "ops.tanh(ops.conv2d({x}, filters, pad_mode='same'))",
    "ops.tanh(ops.matmul({x}, {y}))",
    "{x}.swapaxes(2, 3)",
    "{x}.transpose(0, 2, 3, 1).reshape(shape)",
    "{x}[:, ::-1]",
    "ops.softmax({x}.reshape(2, -1), 1).reshape(shape)",
    "ops.concat([{x}[..., 2:], {y}[..., :2]], 3)",
    "{x}[{i}].broadcast_to(shape)",
    "{x}[Tensor([1, {i}])]",
    "ops.concat([{x}[:1], {y}[1:]])",
    "ops.stop_gradient({x})",
    "{x}.astype(ms.float64).cos().astype(ms.float32)",
    "ops.rand(*shape) * {x}",
    "{x} * 0.5 + array",
    "weight * {n}",
    "weight.value()",
    "weight[::-1]",
    "ops.tanh(weight + {x})",
    "ops.tanh(shared + {x})",
    "ops.stop_gradient(shared)",
    "compiled({x})",
    "copy.deepcopy({x})",
    "pickle.loads(pickle.dumps({x}))",
    "in_a_thread(lambda: ops.cos({x}))",
]
STATEMENTS = [
    "read({x})",
    "read({x}.sum())",
    "in_a_thread(lambda: read({x}))",
    "{x}[{i}] = {n}",
    "{x}[{i}, 2:5] *= {n}",
    "{x}.mul_({n})",
    "{x}.asnumpy()[{i}] = {n}",
    "array[{i}] = {n}",
    "weight.set_data({x})",
    "weight.set_data(np.full(weight.shape, {n}, 'f4'))",
    "ops.assign_sub(weight, weight * {n})",
    "step({x})",
    "filters.set_data(-filters)",
]


def write(seed):
    draw = random.Random(seed)

    def line():
        text = draw.choice(STATEMENTS if draw.random() < 0.3 else EXPRESSIONS)
        text = text if text in STATEMENTS else f"{draw.choice(NAMES)} = {text}"
        numbers = {"n": draw.randint(1, 8) / 8, "k": draw.randint(1, 3), "i": draw.randint(0, 1)}
        x, y = draw.choices(NAMES, k=2)
        return text.format(x=x, y=y, axis=draw.randint(0, 3), **numbers)

    return [line() for _ in range(16)] * 2 + [f"read({x})" for x in (*NAMES, "weight", "shared")]


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def run(lines, side):
    """All that the program reads."""
    from gradloom.frontends import mindspore as ms

    ms.set_seed(1)
    numbers, seen, shape = np.random.default_rng(0), [], (2, 8, side, side)

    def fresh(shape=shape):
        return numbers.uniform(-1, 1, shape).astype("f4")

    weight, array = ms.Parameter(fresh()), fresh()
    scope = {name: ms.Tensor(fresh()) for name in NAMES}
    scope.update(ms=ms, ops=ms.ops, Tensor=ms.Tensor, np=np, copy=copy, pickle=pickle)
    scope.update(shape=shape, weight=weight, array=array, shared=ms.Tensor.from_numpy(array))
    scope.update(
        filters=ms.Parameter(fresh((8, 8, 3, 3)) / 8),
        compiled=ms.jit(lambda x: ms.ops.tanh(x + weight)),
        step=ms.jit(lambda x: ms.ops.assign(weight, (weight + x) / 2)),
        read=lambda x: seen.append(np.array(x.tolist())),
        in_a_thread=in_a_thread,
    )
    for line in lines:
        exec(line, scope)
    return seen


@contextmanager
def treating_all_as_large(*, compiles, copies_shared=True):
    patches = [
        patch.object(payoff, "WORTH_RECORDING_NS", 0),
        patch.object(payoff, "WORTH_RECORDING_ONCE_NS", 0),
        patch.object(payoff, "WORTH_RESIZING_NS", 0),
        patch.object(recorder, "_LEAST_LENT_BYTES", 0),
        patch.object(recycling, "LEAST_BYTES", 1),
        patch.object(pending, "_LARGEST_COPIED_BYTES", 1 << 30 if copies_shared else 0),
        patch.object(payoff, "saving_ns", lambda *_: int(compiles)),
        patch.object(payoff.Budget, "grants", lambda *_: True),
    ]
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        yield


def check(seed, *, compiles, sides=(6,)):
    """From the third side on, the executables have symbols."""
    lines = write(seed)
    with recorder.at_once():
        expected = [x for side in sides for x in run(lines, side)]
    with treating_all_as_large(compiles=compiles, copies_shared=seed % 2):
        # A new thread has met no graph yet.
        found = in_a_thread(lambda: [x for side in sides for x in run(lines, side)])
    tolerance = 2e-4 if compiles else 0
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        message = "\n".join([f"seed {seed}, read {number}:", *lines])
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=message)


def main(count=200, first=0):
    os.environ.update(GRADLOOM_MINDSPORE="2")
    failed = 0
    for seed in range(first, first + count):
        try:
            check(seed, compiles=False)
            check(seed, compiles=True, sides=(6, 5, 9, 7, 17, 4) if seed % 3 == 0 else (6,))
        except AssertionError as error:
            failed += 1
            print(error, end="\n\n", flush=True)
    print(f"{count - failed} programs agree, {failed} differ")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
