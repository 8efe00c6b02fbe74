"""Primitives that give their operand back, and act on its gradient."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.gradient_hooks import hooked
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.hooks import as_rule, checked_hook
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.ops.primitive import Primitive
from gradloom.runtime.system.files import atomic_writer


def _hooked(operand: Any, hook: Any, call: Callable[[list[Tensor]], Any]) -> Any:
    frame = current_frame()
    if not (frame and frame.is_differentiated):
        return operand
    tensors, layout = trees.flatten(operand, is_tensor)
    values = [tensor._read() for tensor in tensors]
    results = hooked(values, as_rule(hook, call, values, wrap))
    return trees.unflatten(layout, list(map(wrap, results)))


class InsertGradientOf(Primitive):
    """The identity, whose gradient goes through `f`."""

    def __init__(self, f: Callable[[Any], Any]) -> None:
        super().__init__()
        self.f = checked_hook(f)

    def __call__(self, x: Any) -> Any:
        f, is_one = self.f, is_tensor(x)
        return _hooked(x, f, lambda grads: traceable(f)(grads[0] if is_one else tuple(grads)))


class HookBackward(Primitive):
    """The identity. The hook is given a tuple of the gradients, and may return others."""

    def __init__(self, hook_fn: Callable[[Any], Any], cell_id: str = "") -> None:
        super().__init__()
        self.hook_fn, self.cell_id = checked_hook(hook_fn), cell_id

    def __call__(self, *inputs: Any) -> Any:
        hook, operand = self.hook_fn, inputs[0] if len(inputs) == 1 else inputs
        return _hooked(operand, hook, lambda grads: traceable(hook)(tuple(grads)))


class DumpGradient(Primitive):
    """The identity, whose gradient is saved as a `.npy` file."""

    def __call__(self, path: str, x: Tensor, input_output: str) -> Any:
        checks.choice("input_output", input_output, ("in", "out"))
        file = Path(f"{path}".removesuffix(".npy") + ".npy")

        def save(grads: list[Tensor]) -> None:
            array = grads[0].asnumpy()
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_writer(file) as stream:
                np.save(stream, array)

        return _hooked(x, save, save)


publish(globals())
