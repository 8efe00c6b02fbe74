"""The errors that scripts catch by name."""

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.mindspore._core.exports import publish


class MindRecordException(GradloomError):
    def __init__(self, message: str = "") -> None:
        super().__init__(at_script(message))


class ParamTypeError(MindRecordException, TypeError):
    pass


class ParamValueError(MindRecordException, ValueError):
    pass


class MRMInvalidSchemaError(MindRecordException, RuntimeError):
    pass


class MRMDefineIndexError(MindRecordException, RuntimeError):
    pass


class MRMDefineCategoryError(MindRecordException):
    pass


publish(globals())
