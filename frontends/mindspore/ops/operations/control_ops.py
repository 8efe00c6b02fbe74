"""Primitives that order work, repeat it, or pass things on."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.control_flow import while_loop
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.ops.function import python_func
from gradloom.frontends.mindspore.ops.primitive import Primitive


class Depend(Primitive):
    __call__ = staticmethod(python_func.depend)


class ControlDepend(Primitive):
    __call__ = staticmethod(python_func.control_depend)

    def __init__(self, depend_mode: int = 0) -> None:
        super().__init__()
        self.depend_mode = depend_mode


class Partial(Primitive):
    __call__ = staticmethod(python_func.partial)


class IsSubClass(Primitive):
    __call__ = staticmethod(python_func.issubclass_)


class SameTypeShape(Primitive):
    __call__ = staticmethod(python_func.same_type_shape)


class WhileLoop(Primitive):
    """A loop of the graph if the condition is a tensor, as a `while` statement is."""

    def __call__(
        self, cond_func: Callable[[Any], Any], loop_func: Callable[[Any], Any], init_val: Any
    ) -> Any:
        return while_loop(traceable(cond_func), traceable(loop_func), init_val)


class ForiLoop(Primitive):
    """The compiler decides whether to unroll a loop between two numbers."""

    def __call__(
        self, lower: Any, upper: Any, loop_func: Any, init_val: Any, unroll: bool = True
    ) -> Any:
        def turn(state: Any) -> Any:
            return state[0] + 1, traceable(loop_func)(*state)

        if isinstance(upper, Tensor):
            lower = Tensor(lower, upper.dtype)
        return while_loop(lambda state: state[0] < upper, turn, (lower, init_val))[1]


class Scan(Primitive):
    """The last carry, and a list of each turn's other result."""

    def __call__(
        self, loop_func: Any, init: Any, xs: Any, length: int | None = None, unroll: bool = True
    ) -> tuple[Any, list[Any]]:
        if xs is None and length is None:
            raise bad_value("Scan needs 'xs' or 'length'")
        if xs is not None and length not in (None, len(xs)):
            raise bad_value(f"'length' is {length}, but 'xs' has {len(xs)} members")
        carry, results = init, []
        for x in [None] * (length or 0) if xs is None else xs:
            carry, result = traceable(loop_func)(carry, x)
            results.append(result)
        return carry, results


publish(globals())
