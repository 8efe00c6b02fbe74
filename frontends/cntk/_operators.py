"""The arithmetic that variables and functions share. `==` stays identity."""

from typing import Any

from gradloom.frontends.common.script.location import bad_index


def _operator(name: str, *, swap: bool = False) -> Any:
    def apply(*operands: Any) -> Any:
        from gradloom.frontends.cntk import ops

        return getattr(ops, name)(*(operands[::-1] if swap else operands))

    return apply


class Operators:
    __array_ufunc__ = None
    """So that an array on the left leaves the operation to us."""

    __add__, __radd__ = _operator("plus"), _operator("plus", swap=True)
    __sub__, __rsub__ = _operator("minus"), _operator("minus", swap=True)
    __mul__, __rmul__ = _operator("element_times"), _operator("element_times", swap=True)
    __truediv__, __rtruediv__ = _operator("element_divide"), _operator("element_divide", swap=True)
    __matmul__, __rmatmul__ = _operator("times"), _operator("times", swap=True)
    __pow__, __neg__, __abs__ = _operator("pow"), _operator("negate"), _operator("abs")
    __iter__ = None

    def __getitem__(self, key: Any) -> Any:
        """An integer keeps its axis."""
        from gradloom.frontends.cntk import ops

        items = key if isinstance(key, tuple) else (key,)
        gap = next((n for n, item in enumerate(items) if item is ...), len(items))
        result = self
        for number, item in enumerate(items):
            axis = number if number < gap else number - len(items)
            if isinstance(item, slice):
                if item != slice(None):
                    result = ops.slice(
                        result, axis, item.start or 0, item.stop or 0, item.step or 1
                    )
            elif isinstance(item, list | tuple):
                parts = [ops.slice(result, axis, n, n + 1) for n in item]
                result = ops.splice(*parts, axis=axis)
            elif hasattr(item, "__index__"):
                result = ops.slice(result, axis, int(item), int(item) + 1)
            elif item is not ... or number != gap:
                raise bad_index(f"a variable cannot be indexed by {item!r}")
        return result
