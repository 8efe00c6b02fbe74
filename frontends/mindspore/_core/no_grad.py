"""Turning gradients off for a block."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.tracing.trace import current_frame


class _no_grad:
    """A block, or as a decorator a function, whose tensors pass no gradient on."""

    _depth = ContextVar("no_grad", default=0)
    """Of the blocks around every trace. Those stop nothing, as a gradient traces its function."""

    @classmethod
    def is_open(cls) -> bool:
        return not current_frame() and cls._depth.get() > 0

    @classmethod
    def depth(cls) -> int:
        frame = current_frame()
        return frame.trace.no_grad if frame else cls._depth.get()

    @classmethod
    def set_depth(cls, depth: int) -> None:
        if (frame := current_frame()) is None:
            cls._depth.set(depth)
        elif frame.is_differentiated:
            frame.trace.no_grad = depth

    def __enter__(self) -> None:
        self.set_depth(self.depth() + 1)

    def __exit__(self, *exception: object) -> None:
        self.set_depth(max(self.depth() - 1, 0))

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def without_gradient(*args: Any, **kwargs: Any) -> Any:
            with _no_grad():
                return traceable(function)(*args, **kwargs)

        return without_gradient
