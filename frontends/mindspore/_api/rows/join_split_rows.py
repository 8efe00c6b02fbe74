"""Joining, splitting and repeating."""

from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks, release

expose(
    join_split.concat,
    ops="cat|concat(tensors, axis=0); Concat(axis=0)(tensors); ParallelConcat()(values)",
    mint="cat|concat(tensors, dim=0)",
    numpy="concatenate(arrays, axis=0); append(arr, values, axis=None) -> tensors=(arr, values)",
)
expose(
    join_split.stack,
    ops="stack|pack(tensors, axis=0); Stack|Pack(axis=0)(input_x)",
    mint="stack(tensors, dim=0)",
    numpy="stack(arrays, axis=0)",
)
expose(
    join_split.stack_along,
    ops="""vstack(inputs) -> axis=0; row_stack(tensors) -> axis=0; hstack(tensors) -> axis=1;
        dstack(tensors) -> axis=2""",
    mint="hstack(tensors) -> axis=1; dstack(tensors) -> axis=2",
    numpy="vstack(tup) -> axis=0; hstack(tup) -> axis=1; dstack(tup) -> axis=2",
)
expose(join_split.stack_columns, ops="column_stack(tensors)", numpy="column_stack(tup)")
expose(
    join_split.split,
    ops="split(tensor, split_size_or_sections, axis=0)",
    mint="split(tensor, split_size_or_sections, dim=0)",
    method="split(split_size, dim=0); split(split_size_or_sections, axis=0)",
)
_BY_COUNT = "split_size_or_sections=None, axis=0, output_num=1) -> count=output_num"
expose(
    join_split.split_evenly,
    ops=f"""Split(axis=0, output_num=1)(input_x) -> count=output_num;
        also: split(tensor, {_BY_COUNT}""",
    method=f"also: split({_BY_COUNT}",
)
expose(
    join_split.split_with_rest,
    ops="SplitV(size_splits, split_dim, num_split)(input_x)",
)
expose(
    join_split.chunk,
    ops="chunk(input, chunks, axis=0)",
    mint="chunk(input, chunks, dim=0)",
    method="chunk(chunks, dim=0); chunk(chunks, axis=0)",
)
expose(
    join_split.split_at,
    ops="""tensor_split(input, indices_or_sections, axis=0);
        vsplit(input, indices_or_sections); dsplit(input, indices_or_sections) -> axis=2""",
    method="""tensor_split(indices_or_sections, axis=0);
        vsplit(indices_or_sections); dsplit(indices_or_sections) -> axis=2""",
    numpy="""array_split(x, indices_or_sections, axis=0);
        split(x, indices_or_sections, axis=0) -> evenly=True;
        vsplit(x, indices_or_sections) -> evenly=True;
        dsplit(x, indices_or_sections) -> axis=2, evenly=True""",
)
expose(
    join_split.split_columns,
    ops="hsplit(input, indices_or_sections)",
    method="hsplit(indices_or_sections)",
    numpy="hsplit(x, indices_or_sections) -> evenly=True",
)
expose(
    join_split.unstack,
    ops="""unstack(input_x, axis=0); unbind(input, dim=0);
        Unstack(axis=0, num=None)(input_x) -> count=num; Unpack(axis=0)(input_x);
        also: Unpack(axis=0, num=None)(input_x) -> count=num""",
    mint="unbind(input, dim=0)",
    method="unbind(dim=0)",
)
_SPREAD_COUNTS = "*counts, dims=(), multiples=()) -> counts=(counts, dims, multiples)"
expose(
    join_split.tile,
    ops=f"""tile(input, dims); Tile()(input, dims); also: tile(input, {_SPREAD_COUNTS};
        also: Tile()(input, {_SPREAD_COUNTS}""",
    mint="tile(input, dims)",
    method=f"tile(dims); tile(reps); also: tile({_SPREAD_COUNTS}",
    numpy=f"tile(a, reps); also: tile(input, {_SPREAD_COUNTS}",
)


def _tile_or_repeat(x: Value, arguments: tuple[Any, ...]) -> Value:
    """NumPy's form repeats each element. Late releases take a count for each axis, and tile."""
    counts = () if any(item is None for item in arguments) else checks.integers(*arguments)
    could_tile = len(counts) >= max(x.rank, 1) and all(count > 0 for count in counts)
    could_tile &= len(arguments) in (1, len(counts))
    if could_tile and (len(arguments) > 2 or release.is_2("the meaning of Tensor.repeat")):
        return join_split.tile(x, checks.extents(counts))
    if len(arguments) not in (1, 2):
        raise bad_value(f"repeat needs a positive count for each axis of {x.type}")
    return join_split.repeat_elements(x, checks.integers(arguments[0]), *arguments[1:])


expose(_tile_or_repeat, method="repeat(*repeats); repeat(repeats: tuple) -> arguments=(repeats,)")
expose(
    join_split.repeat_elements,
    ops="repeat_interleave(input, repeats, axis=None); repeat_elements(x, rep, axis=0)",
    mint="repeat_interleave(input, repeats, dim=None, *, output_size=None)",
    method="""repeat_interleave(repeats, dim=None, *, output_size=None);
        repeat_interleave(repeats, dim=None); also: repeat(repeats, axis=None)""",
    numpy="repeat(a, repeats, axis=None)",
)
expose(join_split.cartesian_product, ops="cartesian_prod(*inputs)")
expose(join_split.combinations, ops="combinations(input, r=2, with_replacement=False) -> count=r")
