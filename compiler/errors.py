"""The errors and notices that Gradloom gives about a user's program or files."""

import sys

_given: set[str] = set()


class GradloomError(Exception):
    """A fault in the input, as opposed to a bug in Gradloom. The message stands on its own."""


class OpError(GradloomError, ValueError):
    """An op was given operands or attributes that break its type rule."""


class OpTypeError(OpError, TypeError):
    """An op was given the wrong element type."""


class IRError(GradloomError, ValueError):
    """IR text does not parse, or a graph is not well formed."""


class UnsupportedError(GradloomError, NotImplementedError):
    """The program asks for something that Gradloom does not implement."""


class StrategyError(GradloomError, RuntimeError):
    """An operator cannot be cut as its strategy says."""


class CheckError(GradloomError, ValueError):
    """An op found bad data while a graph ran."""


class MismatchError(GradloomError):
    """Two forms of a graph, which should compute the same, do not."""


class DeviceError(GradloomError, RuntimeError):
    """A device is absent, lacks a library, or has too little memory."""


class TooLargeError(GradloomError, MemoryError):
    """A graph needs more memory than the process can have."""


class CommunicationError(GradloomError, RuntimeError):
    """Ranks could not join, went different ways, or waited too long for each other."""


class DataError(GradloomError, RuntimeError):
    """A data file is damaged, or a step of a pipeline failed."""


def failure(what: str, error: Exception) -> DataError:
    cause = str(error) if isinstance(error, GradloomError) else f"{type(error).__name__}: {error}"
    return DataError(f"{what}: {cause}")


def shortened(text: str, most: int = 600) -> str:
    """For a message that quotes a damaged file, in which a word may be of any length."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def notice(message: str) -> None:
    """Something that a user should hear once."""
    if message not in _given:
        _given.add(message)
        sys.stderr.write(f"gradloom: {message}\n")  # At once, since ranks share the stream.
