"""Compiling functions, and compiling cells without running them."""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.calls import Dialect, TraceCache
from gradloom.frontends.common.compiled.history import History
from gradloom.frontends.common.script.location import bad_type, unsupported
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.common.tracing.transforms import recomputed
from gradloom.frontends.common.watching.understood import is_users
from gradloom.frontends.mindspore._core import release, run_context
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.no_grad import _no_grad as _no_grad
from gradloom.frontends.mindspore._core.placeholders import (
    DeclaredInputs,
    declared_axes,
    examples_for,
)
from gradloom.frontends.mindspore._core.pynative_executor import (
    _pynative_executor as _pynative_executor,
)
from gradloom.frontends.mindspore._core.tensors import wrap
from gradloom.frontends.mindspore.parallel._partitioning import spread_for


def _truncates() -> bool:
    return not release.is_2("`/` between integers")


_DIALECT = Dialect(wrap, run_context._repeats_side_effects, _truncates)
cells_compile_cache: dict[int, set[str]] = {}
"""Scripts that copy a cell enter its `compile_cache` here. A cell's graphs go with it anyway."""
_histories: WeakKeyDictionary[CodeType, History] = WeakKeyDictionary()


def _new_cache(owner: Any) -> TraceCache:
    function = owner.func if isinstance(owner, functools.partial) else owner
    if not isinstance(function, FunctionType):
        return TraceCache(_DIALECT, type(function).__name__)
    # Meeting the same code again means that the script makes a closure for every step.
    inner = inspect.unwrap(function)
    code = inner.__code__ if isinstance(inner, FunctionType) and is_users(inner) else None
    history = _histories.get(code) if code else None
    cache = TraceCache(_DIALECT, function.__name__, short_lived=True, history=history)
    if code:
        _histories[code] = cache.history
    return cache


def _cache_of(function: Any) -> tuple[TraceCache, Hashable]:
    """Where a callable's traces are kept, and what tells them from the others there.

    They live on the object itself, so `grad(net)` can be spelled out afresh in every step.
    """
    owner, part = function, None
    if isinstance(function, MethodType) and hasattr(function.__self__, "__dict__"):
        owner, part = function.__self__, function.__func__
    namespace = getattr(owner, "__dict__", None)
    store = namespace if isinstance(namespace, dict) else {}
    if "_gradloom_traces" not in store:
        store["_gradloom_traces"] = _new_cache(owner)
    # A wrapper copies the attributes of the function that it wraps, and so shares its cache.
    return store["_gradloom_traces"], part or id(owner)


def _compiled_call(
    target: Any, purpose: Any, body: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Run `body`, which does something with `target`, as part of a trace or as a graph."""
    if current_frame():
        return traceable(body)(*args, **kwargs)
    cache, part = _cache_of(target)
    free = functools.partial(declared_axes, target)
    return cache.prepare(body, (args, kwargs), (part, purpose), spread_for(target), free=free).run()


def jit(
    fn: Callable[..., Any] | None = None,
    input_signature: Any = None,
    hash_args: Any = None,
    jit_config: Any = None,
    **options: Any,
) -> Any:
    """Compile a function or a method. The other arguments are hints that cannot affect results."""
    fn = fn or options.pop("function", None)
    if fn is None:
        return functools.partial(jit, input_signature=input_signature)
    if input_signature is not None:
        _declare(fn, DeclaredInputs((input_signature,), {}))

    @functools.wraps(fn)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        token = run_context._in_jit.set(True)
        try:
            return _compiled_call(fn, None, fn, args, kwargs)
        finally:
            run_context._in_jit.reset(token)

    return compiled


ms_function = jit


def _declare(function: Any, inputs: DeclaredInputs) -> None:
    inner = inspect.unwrap(function)
    getattr(inner, "__func__", inner)._declared_inputs = inputs


def enable_dynamic(**inputs: Any) -> Callable[[Any], Any]:
    """Describes a compiled function's inputs by name."""

    def declare(function: Any) -> Any:
        _declare(function, DeclaredInputs((), inputs))
        return function

    return declare


def jit_class(cls: type) -> type:
    """Any object can be used in traced code, so there is nothing to mark."""
    return cls


ms_class = jit_class


def lazy_inline(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A hint to MindSpore's own compiler."""
    return fn or lazy_inline


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Tensors are never compiled in as constants when they are arguments."""
    return input_data


def recompute(
    block: Any,
    *args: Any,
    use_reentrant: bool = True,
    output_recompute: bool = False,
    early_stop: bool = True,
    context_fn: Any = None,
    **kwargs: Any,
) -> Any:
    """Call a cell or a function, whose values the backward pass computes again."""
    if not callable(block):
        raise bad_type(f"only a cell or a function can be recomputed, not {type(block).__name__}")
    _refuse_contexts(use_reentrant, context_fn)
    with recomputed(results=output_recompute):
        return traceable(block)(*args, **kwargs)


def _refuse_contexts(use_reentrant: bool, context_fn: Any) -> None:
    """No Python runs for the second time, so there is nothing to put a context around."""
    if context_fn is not None and not use_reentrant:
        raise unsupported("recompute with a context_fn")


class JitConfig:
    def __init__(self, jit_level: str = "", **options: Any) -> None:
        self.jit_config_dict = {"jit_level": jit_level, **options}


class _Executor:
    def compile(
        self,
        obj: Any,
        *args: Any,
        phase: str = "predict",
        do_convert: bool = True,
        auto_parallel_mode: bool = False,
        **kwargs: Any,
    ) -> tuple[str, bool]:
        """Build a cell's graph and run nothing. Gives a key, and whether the graph is new.

        In the automatic parallel modes it is the graph of rank `global_rank` of `device_num`.
        """
        declared = obj._declared_inputs
        given = declared if declared and not (args or kwargs) else (args, kwargs)
        (args, kwargs), free = examples_for(tuple(given))
        variant, _ = obj._variant(args, kwargs, spread_for(obj, runs=False), free)
        is_new = not variant.is_compiled
        variant.executable()
        return f"{phase}.{id(variant)}", is_new

    def __call__(self, obj: Any, *args: Any, phase: str = "predict") -> Any:
        return obj(*args)


_executor = _cell_graph_executor = _Executor()

__getattr__ = refuse_others(__name__)
