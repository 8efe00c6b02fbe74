"""Assignments, scatters and segment reductions."""

from typing import Any

from gradloom.compiler import ops
from gradloom.frontends.common.arrays.selection import scattering, segments
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor, operation

_broadcast = operation(ops.broadcast)


@on_tensors
def _assign(variable: Tensor, value: Any) -> Tensor:
    """Stores the value, in the variable's type. One element fills the variable."""
    if not isinstance(variable, Tensor):
        raise bad_type(f"only a parameter can be assigned to, not {type(variable).__name__}")
    value = Tensor(value, variable.dtype)
    if value.numel() == 1 and value.ndim <= variable.ndim:
        value = _broadcast(value, variable.shape)
    return Tensor(variable.assign_value(value))


@on_tensors
def _assign_add(variable: Tensor, value: Any) -> Tensor:
    return _assign(variable, variable + value)


@on_tensors
def _assign_sub(variable: Tensor, value: Any) -> Tensor:
    return _assign(variable, variable - value)


expose(_assign, ops="assign(variable, value); Assign()(variable, value)")
expose(_assign_add, ops="assign_add(variable, value); AssignAdd()(variable, value)")
expose(_assign_sub, ops="assign_sub(variable, value); AssignSub()(variable, value)")


def _expose_scatters(word: str, reduction: str) -> None:
    """Those for rows and for coordinates assign to their operand. Those for tensors do not."""
    title, operands, locks = word.title(), "input_x, indices, updates", word == "update"

    def arrow(operator: str) -> str:
        return f"-> reduction={reduction!r}, operator='{operator}{title}'"

    rows, coordinates, copied = map(arrow, ("Scatter", "ScatterNd", "TensorScatter"))
    function = "" if word == "sub" else f"scatter_{word}({operands}) {rows}"
    expose(
        scattering.scatter_slices,
        in_place=True,
        ops=f"{function}; Scatter{title}(use_locking={locks})({operands}) {rows}",
    )
    expose(
        scattering.scatter_nd,
        in_place=True,
        ops=f"""scatter_nd_{word}({operands}, use_locking=False) {coordinates};
            ScatterNd{title}(use_locking={locks})({operands}) {coordinates}""",
    )
    expose(
        scattering.scatter_nd,
        ops=f"""tensor_scatter_{word}({operands}) {copied};
            TensorScatter{title}()({operands}) {copied}""",
    )
    if word != "update":
        expose(scattering.scatter_nd, method=f"scatter_{word}(indices, updates) {copied}")


_expose_scatters("update", "none")
_expose_scatters("add", "add")
_expose_scatters("sub", "subtract")
_expose_scatters("mul", "multiply")
_expose_scatters("div", "divide")
_expose_scatters("max", "max")
_expose_scatters("min", "min")
expose(
    scattering.scatter_slices,
    in_place=True,
    ops="""1: ScatterMax(use_locking=True)(input_x, indices, updates)
        -> reduction='max', operator='ScatterMax'""",
    method="index_copy_(dim, index, tensor) -> operator='index_copy_'",
)
expose(
    scattering.scatter_nd,
    ops="ScatterNonAliasingAdd()(input_x, indices, updates) -> reduction='add'",
)
expose(
    scattering.scatter_into_zeros,
    ops="scatter_nd(indices, updates, shape); ScatterNd()(indices, updates, shape)",
)
expose(
    scattering.scatter_listed,
    ops="""inplace_update(x, v, indices) -> reduction='none';
        inplace_add(x, v, indices) -> reduction='add';
        inplace_sub(x, v, indices) -> reduction='subtract';
        InplaceUpdate(indices)(x, v) -> reduction='none';
        InplaceUpdateV2()(x, indices, v) -> reduction='none';
        InplaceAdd(indices)(x, input_v) -> reduction='add';
        InplaceSub(indices)(x, input_v) -> reduction='subtract'""",
    method="inplace_update(v, indices) -> reduction='none'",
)
expose(
    scattering.scatter_elements,
    ops="""scatter(input, axis, index, src);
        tensor_scatter_elements(input_x, indices, updates, axis=0, reduction='none');
        TensorScatterElements(axis=0, reduction='none')(data, indices, updates);
        ScatterAddWithAxis(axis=0)(input_x, indices, updates) -> reduction='add'""",
    mint="""scatter(input, dim, index, src);
        scatter_add(input, dim, index, src) -> reduction='add'""",
    method="""scatter|scatter_(dim, index, src); scatter(axis, index, src);
        scatter_(dim, index, value);
        scatter_(dim, index, src, *, reduce) -> reduction=reduce;
        scatter_(dim, index, value, *, reduce) -> reduction=reduce;
        scatter_add|scatter_add_(dim, index, src) -> reduction='add'""",
)

expose(
    scattering.index_add,
    mint="index_add(input, dim, index, source, *, alpha=1)",
    method="""index_add(dim: int, index, source, *, alpha=1);
        index_add_(dim, index, source, *, alpha=1)""",
)
_BOUNDS = "use_lock=True, check_index_bound=True"
expose(
    scattering.index_add,
    in_place=True,
    hints="use_lock",
    ops=f"""index_add(x, indices, y, axis, {_BOUNDS}) -> checks=check_index_bound;
        IndexAdd(axis, {_BOUNDS})(x, indices, y) -> checks=check_index_bound;
        inplace_index_add(var, indices, updates, axis);
        InplaceIndexAdd(axis)(var, indices, updates)""",
    method=f"index_add(indices, y, axis, {_BOUNDS}) -> checks=check_index_bound",
)
expose(
    scattering.index_fill,
    ops="index_fill(x, axis, index, value); IndexFill()(x, dim, index, value)",
    method="index_fill(axis, index, value); index_fill_(dim, index, value)",
)
expose(
    scattering.index_put,
    ops="IndexPut(accumulate=0)(x1, x2, indices)",
    method="index_put|index_put_(indices, values, accumulate=False)",
)
expose(
    scattering.put,
    in_place=True,
    ops="put_(input, index, source, accumulate=False)",
    method="put_(index, source, accumulate=False)",
)
expose(
    scattering.select_scatter,
    ops="select_scatter(input, src, axis, index)",
    method="select_scatter(src, axis, index)",
)
expose(
    scattering.slice_scatter,
    ops="slice_scatter(input, src, axis=0, start=None, end=None, step=1)",
    method="slice_scatter(src, axis=0, start=None, end=None, step=1)",
)
expose(
    scattering.diagonal_scatter,
    ops="diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)",
    method="diagonal_scatter(src, offset=0, dim1=0, dim2=1)",
)
expose(
    scattering.fill_diagonal,
    ops="FillDiagonal(fill_value, wrap=False)(input_x)",
    method="fill_diagonal|fill_diagonal_(fill_value, wrap=False)",
)

expose(
    segments.unsorted_segments,
    ops="""unsorted_segment_sum(input_x, segment_ids, num_segments) -> reduction='sum';
        UnsortedSegmentSum()(input_x, segment_ids, num_segments) -> reduction='sum'""",
)
for _word in ("prod", "max", "min"):
    _rest = f"segment_ids, num_segments) -> reduction={_word!r}"
    expose(
        segments.unsorted_segments,
        ops=f"""unsorted_segment_{_word}(x, {_rest};
            UnsortedSegment{_word.title()}()(input_x, {_rest}""",
        method=f"unsorted_segment_{_word}({_rest}",
    )
for _word in ("sum", "mean", "prod", "max", "min"):
    expose(
        segments.sorted_segments,
        ops=f"Segment{_word.title()}()(input_x, segment_ids) -> reduction={_word!r}",
    )
expose(segments.sparse_segment_mean, ops="sparse_segment_mean(x, indices, segment_ids)")
