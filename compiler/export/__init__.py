"""Inference graphs as ONNX models. Import this only to export, because `onnx` is optional."""

from gradloom.compiler.errors import UnsupportedError

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise UnsupportedError(
        "exporting needs the onnx package: pip install 'gradloom[onnx]'"
    ) from error

from gradloom.compiler.export.model import to_onnx
from gradloom.compiler.export.traced import Traced

__all__ = ["Traced", "to_onnx"]
