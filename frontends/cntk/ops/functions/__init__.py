"""cntk.ops.functions: `Function`, a view of a graph from one of its nodes."""

import sys

from gradloom.frontends.cntk.core import Value as Value
from gradloom.frontends.cntk.ops.functions.building import BlockFunction
from gradloom.frontends.cntk.ops.functions.building import apply as apply
from gradloom.frontends.cntk.ops.functions.building import block as block
from gradloom.frontends.cntk.ops.functions.building import function_of as function_of
from gradloom.frontends.cntk.ops.functions.function_class import CloneMethod, Function, ModelFormat
from gradloom.frontends.cntk.ops.functions.function_class import as_function as as_function
from gradloom.frontends.cntk.ops.functions.graph_view import as_variable as as_variable
from gradloom.frontends.cntk.ops.functions.graph_view import as_variables as as_variables
from gradloom.frontends.cntk.ops.functions.python_arguments import placeholder
from gradloom.frontends.cntk.ops.functions.user_function import (
    UserFunction,
    native_user_function,
    register_native_user_function,
)
from gradloom.frontends.cntk.variables import Record as Record
from gradloom.frontends.cntk.variables import Variable as Variable

__all__ = [
    "BlockFunction",
    "CloneMethod",
    "Function",
    "ModelFormat",
    "UserFunction",
    "cntk",
    "load_model",
    "native_user_function",
    "placeholder",
    "register_native_user_function",
]

load_model = Function.load
cntk = sys.modules[__name__.removesuffix(".ops.functions")]
"""Scripts rely on getting this from a star import."""
