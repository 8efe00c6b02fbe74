"""The private object with which libraries write their own `no_grad` and `value_and_grad`."""

from functools import partial
from typing import Any

from gradloom.frontends.common.compiled.history import History
from gradloom.frontends.common.compiled.tape import GradientTape
from gradloom.frontends.common.script.location import bad_usage, missing_name, unsupported
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor, is_tensor
from gradloom.frontends.common.tracing.eager.recorder import flush
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.hooks import through_hooks
from gradloom.frontends.mindspore._core.no_grad import _no_grad
from gradloom.frontends.mindspore._core.sensitivities import _seeds, _take_sens


class _PyNativeExecutor:
    def __init__(self) -> None:
        self._history, self._grad_flag = History(), False
        self._tape: GradientTape | None = None
        self._recorded: Any = None
        self._outputs: list[Any] | None = None

    def enable_grad(self) -> bool:
        return _no_grad.depth() == 0

    def set_enable_grad(self, flag: bool) -> None:
        _no_grad.set_depth(0 if flag else _no_grad.depth() or 1)

    def grad_flag(self) -> bool:
        frame = current_frame()
        return frame.is_differentiated if frame else self._grad_flag

    def set_grad_flag(self, flag: bool) -> None:
        self._grad_flag = checks.flag("flag", flag)

    def requires_grad(self) -> bool:
        return self.grad_flag() and self.enable_grad()

    def sync(self) -> None:
        flush()

    def new_graph(self, obj: Any, *args: Any, **kwargs: Any) -> None:
        self.clear_res()  # An error may have left the last tape open.
        if current_frame():
            raise unsupported("_pynative_executor.new_graph inside a cell, a jit or a gradient")
        if _no_grad.is_open():
            raise bad_usage("a gradient cannot be taken inside _no_grad")
        self._tape = GradientTape(self._history, trees.flatten((args, kwargs), is_plain_tensor)[0])
        self._recorded = obj

    def end_graph(self, obj: Any, output: Any, *args: Any, **kwargs: Any) -> None:
        if self._tape is None or obj != self._recorded:
            raise unsupported("_pynative_executor.end_graph for any but the latest new_graph")
        self._outputs = trees.flatten(output, is_tensor)[0]

    def grad(self, obj: Any, grad: Any, weights: Any, grad_position: Any, *args: Any) -> Any:
        """`grad` is a `GradOperation`. Any tensor may be among the weights."""
        if self._tape is None or self._outputs is None:
            raise bad_usage("_pynative_executor.grad needs new_graph and end_graph before it")
        args, sens = _take_sens(args, {}) if grad.sens_param else (args, 1)
        if grad_position is not None:
            raise unsupported("_pynative_executor.grad with a grad_position")
        inputs = list(filter(is_tensor, args))
        inputs = inputs if grad.get_all else [] if grad.get_by_list else inputs[:1]
        sources = inputs + (trees.flatten(weights, is_tensor)[0] if grad.get_by_list else [])
        found = self._tape.close(self._outputs, sources, partial(_seeds, sens))
        self._forget()
        grads = tuple(map(through_hooks, sources, found))
        by_input, by_weight = grads[: len(inputs)], grads[len(inputs) :]
        if not grad.get_by_list:
            return by_input if grad.get_all or not inputs else by_input[0]
        of_weights = by_weight[0] if is_tensor(weights) else by_weight
        return (by_input, of_weights) if grad.get_all else of_weights

    def clear_res(self) -> None:
        if self._tape and self._tape.frame is current_frame():
            self._tape.close()
            self._forget()

    def _forget(self) -> None:
        self._tape = self._recorded = self._outputs = None
        self._grad_flag = False

    def __getattr__(self, name: str) -> Any:
        raise missing_name("_pynative_executor", name)


_pynative_executor = _PyNativeExecutor()
