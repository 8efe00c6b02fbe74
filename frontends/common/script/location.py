"""Where the user's script is, and errors that point there."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from gradloom.compiler.errors import GradloomError, UnsupportedError
from gradloom.compiler.ir import Location, located
from gradloom.frontends.common.script.own_code import is_ours, is_standard_library


class ArgumentError(GradloomError, ValueError):
    """A script passed a value that the API refuses."""


class ArgumentTypeError(GradloomError, TypeError):
    """A script passed the wrong kind of thing."""


class UsageError(GradloomError, RuntimeError):
    """A script asked for something that cannot be done in its present state."""


class BadIndexError(GradloomError, IndexError):
    """An index is out of range or malformed."""


class MissingNameError(UnsupportedError, AttributeError):
    """A script named a part of the API that the frontend lacks. `hasattr` answers False."""


_has_script = ContextVar("has_script", default=True)


@contextmanager
def without_script() -> Iterator[None]:
    """For a command that uses a frontend itself, so that its launcher is not taken for a script."""
    token = _has_script.set(False)
    try:
        yield
    finally:
        _has_script.reset(token)


def is_scripts(frame: FrameType) -> bool:
    return not (is_ours(frame) or is_standard_library(frame.f_code.co_filename))


def script_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1) if _has_script.get() else None
    while frame and (is_ours(frame) or is_standard_library(frame.f_code.co_filename)):
        frame = frame.f_back
    return frame


def script_location(scope: str = "") -> Location | None:
    """The innermost line on the call stack that is neither Gradloom's nor Python's."""
    frame = script_frame()
    return frame and Location(frame.f_code.co_filename, frame.f_lineno, scope)


def script_unpacks_result() -> bool:
    """Whether the script's running call is the right side of an assignment like `a, b = call()`.

    This reads the script's bytecode, as nothing else can tell. `load_param_into_net` promises a
    plain list to scripts for 1.0 and a pair to those that unpack it, and no one value is both: a
    loop over the list and the unpacking of the pair call the same `__iter__`.
    """
    frame = script_frame()
    if frame is None:
        return False
    later = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    return next(later).opname == "UNPACK_SEQUENCE"


def _explained(error: Exception, name: str, function: Any, args: Any, kwargs: Any) -> Exception:
    """An error inside a frontend's function, restated if the script's call is what caused it."""
    if isinstance(error, GradloomError):
        return error
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as mismatch:
        return bad_type(f"{name}: {mismatch}")
    given = (*args, *kwargs.values())
    if isinstance(error, AttributeError) and error.name and any(error.obj is x for x in given):
        return bad_type(f"{name} needs a tensor, not {type(error.obj).__name__}")
    return error


def call_explaining(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (TypeError, AttributeError) as error:
        restated = _explained(error, name, function, args, kwargs)
        if restated is error:
            raise
        raise restated from None


def at_script(message: str) -> str:
    return located(script_location(), message)


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(at_script(f"Gradloom does not support {what}"))


def missing_name(owner: str, name: str) -> AttributeError:
    if name.startswith("__"):
        return AttributeError(name)
    owner = owner.removeprefix("gradloom.frontends.")
    return MissingNameError(at_script(f"Gradloom does not support {owner}.{name}"))


def bad_value(message: str) -> ArgumentError:
    return ArgumentError(at_script(message))


def bad_type(message: str) -> ArgumentTypeError:
    return ArgumentTypeError(at_script(message))


def bad_index(message: str) -> BadIndexError:
    return BadIndexError(at_script(message))


def bad_usage(message: str) -> UsageError:
    return UsageError(at_script(message))
