"""The error for samples that cannot be read or transformed."""

from gradloom.compiler.errors import GradloomError


class DataError(GradloomError, RuntimeError):
    """A data file is damaged, or a step of a pipeline failed."""


def failure(what: str, error: Exception) -> DataError:
    cause = str(error) if isinstance(error, GradloomError) else f"{type(error).__name__}: {error}"
    return DataError(f"{what}: {cause}")
