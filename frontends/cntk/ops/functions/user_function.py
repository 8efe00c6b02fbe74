"""Functions whose forward and backward passes a script writes in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._modelfile import reading
from gradloom.frontends.cntk.ops.functions.function_class import Function
from gradloom.frontends.cntk.ops.functions.graph_view import as_variables
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_type, bad_usage, unsupported


class UserFunction(Function):
    """Subclass it with `infer_outputs`, `forward` and `backward`, which run in Python."""

    _primitive = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        reading.user_classes.append(cls)

    def __init__(
        self, inputs: Any, as_numpy: bool = True, attributes: Any = None, name: str = ""
    ) -> None:
        self.as_numpy = as_numpy
        self._user_node = FunctionNode(
            "UserFunction", as_variables(list(inputs)), dict(attributes or {}), name, user=self
        )

    @property
    def _node(self) -> FunctionNode:  # type: ignore[override]
        """The outputs are asked for late, when the subclass has set its own attributes."""
        node = self._user_node
        if not node.outputs and not vars(self).get("_inferring"):
            self._inferring = True
            try:
                node.adopt(self._declared_outputs())
            finally:
                self._inferring = False
        return node

    def _declared_outputs(self) -> Sequence[Variable]:
        method = f"{type(self).__name__}.infer_outputs"
        try:
            outputs = self.infer_outputs()
        except AttributeError as error:  # Python would take it for the lack of this property.
            raise bad_usage(f"{method} failed: {error}") from error
        is_list = isinstance(outputs, list | tuple) and outputs
        if not is_list or not all(isinstance(x, Variable) and x.is_output for x in outputs):
            raise bad_type(f"{method} must give a list of output_variable(...), not {outputs!r}")
        return outputs

    name = property(lambda self: self._user_node.name)
    inputs = property(lambda self: tuple(self._user_node.inputs))
    attributes = property(lambda self: self._user_node.attributes)

    @classmethod
    def _op_name(cls) -> str:
        return f"{cls.__module__}.{cls.__name__}"

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "dynamic_axes", "owner", "needs_gradient", "is_sparse"):
            return getattr(self.output, name)
        raise AttributeError(f"'{type(self).__name__}' has no attribute '{name}'")

    def _undefined(self, method: str) -> Exception:
        return bad_usage(f"{type(self).__name__} does not define {method}")

    def infer_outputs(self) -> Sequence[Variable]:
        raise self._undefined("infer_outputs")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise self._undefined("forward")

    def backward(self, *args: Any, **kwargs: Any) -> Any:
        raise self._undefined("backward")

    def eval(self, *args: Any, **kwargs: Any) -> Any:
        """Through a plain view, since `forward` here is the script's."""
        return Function._of(self._node).eval(*args, **kwargs)

    def grad(self, *args: Any, **kwargs: Any) -> Any:
        return Function._of(self._node).grad(*args, **kwargs)

    def clone(self, cloned_inputs: Any) -> Any:  # type: ignore[override]
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        UserFunction.__init__(duplicate, cloned_inputs, self.as_numpy, self.attributes, self.name)
        return duplicate

    def serialize(self) -> dict[str, Any]:
        return {}


def native_user_function(*args: Any, **kwargs: Any) -> Any:
    raise unsupported("native user functions")


register_native_user_function = native_user_function
