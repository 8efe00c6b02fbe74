"""Reads ONNX models. Import its modules only to do so, because `onnx` is optional."""

from gradloom.frontends.common.script.location import unsupported

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise unsupported("ONNX without the onnx package: pip install 'gradloom[onnx]'") from error
