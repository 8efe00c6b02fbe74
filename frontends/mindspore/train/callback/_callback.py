"""What a callback is, and how a run calls it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core.exports import publish


class _InternalCallbackParam(dict[str, Any]):
    """The facts of a run, as keys and as attributes."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"this run has no '{key}'")
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value


class RunContext:
    def __init__(self, original_args: _InternalCallbackParam) -> None:
        self._original_args, self._stop_requested = original_args, False

    def original_args(self) -> _InternalCallbackParam:
        return self._original_args

    def request_stop(self) -> None:
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        return self._stop_requested


def _forward(event: str) -> Callable[[Any, RunContext], None]:
    return lambda callback, run_context: getattr(callback, event)(run_context)


class Callback:
    """The `on_train_` and `on_eval_` methods call the older ones, unless they are overridden."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def begin(self, run_context: RunContext) -> None:
        pass

    def epoch_begin(self, run_context: RunContext) -> None:
        pass

    def step_begin(self, run_context: RunContext) -> None:
        pass

    def step_end(self, run_context: RunContext) -> None:
        pass

    def epoch_end(self, run_context: RunContext) -> None:
        pass

    def end(self, run_context: RunContext) -> None:
        pass

    on_train_begin = on_eval_begin = _forward("begin")
    on_train_epoch_begin = on_eval_epoch_begin = _forward("epoch_begin")
    on_train_step_begin = on_eval_step_begin = _forward("step_begin")
    on_train_step_end = on_eval_step_end = _forward("step_end")
    on_train_epoch_end = on_eval_epoch_end = _forward("epoch_end")
    on_train_end = on_eval_end = _forward("end")


class LambdaCallback(Callback):
    def __init__(self, **handlers: Callable[[RunContext], None] | None) -> None:
        for name, handler in handlers.items():
            if not name.startswith("on_") or not hasattr(self, name):
                raise bad_type(f"LambdaCallback has no event '{name}'")
            if handler:
                setattr(self, name, handler)


class _CallbackManager(ExitStack):
    def __init__(
        self, callbacks: Any, args: _InternalCallbackParam, finish: Callable[[], None] | None = None
    ) -> None:
        super().__init__()
        given = callbacks if isinstance(callbacks, list | tuple) else [callbacks]
        args.list_callback = self._callbacks = [] if callbacks is None else list(given)
        for callback in self._callbacks:
            if not isinstance(callback, Callback):
                raise bad_type(f"expected a Callback, not {type(callback).__name__}")
        self.context = RunContext(args)
        if finish:
            self.callback(finish)

    def __enter__(self) -> Self:
        for callback in self._callbacks:
            self.enter_context(callback)
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)

    def tell(self, phase: str, event: str) -> None:
        for callback in self._callbacks:
            getattr(callback, f"on_{phase}_{event}")(self.context)


publish(globals())
