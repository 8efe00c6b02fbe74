"""`Dataset.map`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.cache_client import remembering
from gradloom.frontends.mindspore.dataset.engine.columns import Exchange, to_column
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    StackTransform,
    apply_all,
    flatten,
    is_built_in,
    name_of,
)
from gradloom.runtime.data.row_steps import map_rows
from gradloom.runtime.data.stream import Stream
from gradloom.runtime.data.tables import Row

_LATER = ("num_parallel_workers", "python_multiprocessing", "cache", "callbacks")


def name_arguments(given: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Give names to positional arguments, whose order differs in 0.x, 1.x and 2.x."""
    order = ["operations", "input_columns", "output_columns", "column_order", *_LATER]
    if given and _is_columns(given[0]):
        order[:2] = "input_columns", "operations"
    if len(given) > 3 and isinstance(given[3], int):
        order.remove("column_order")
    if "columns_order" in named:
        named["column_order"] = named.pop("columns_order")
    if len(given) > len(order):
        raise bad_type(f"map takes at most {len(order)} arguments")
    return dict(**dict(zip(order, given, strict=False)), **named)


def _is_columns(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return first is None or isinstance(first, str)


def map(
    source: Stream[Row],
    columns: Sequence[str],
    operations: Any = None,
    input_columns: Any = None,
    output_columns: Any = None,
    column_order: Any = None,
    num_parallel_workers: int | None = None,
    python_multiprocessing: bool = False,
    cache: Any = None,
    callbacks: Any = None,
    max_rowsize: Any = None,
    offload: Any = None,
) -> tuple[Stream[Row], Sequence[str]]:
    """`max_rowsize` and `offload` only say where MindSpore does the work."""
    arguments.refuse("map", callbacks=callbacks)
    steps = flatten(arguments.callables("operations", operations))
    exchange = Exchange(columns, input_columns or columns[0], output_columns, column_order)
    user_code = not all(is_built_in(step) for step in steps)
    finish: Any = to_column if user_code else np.asanyarray

    def work_out(values: Sequence[Any]) -> list[Any]:
        return [finish(result) for result in apply_all(steps, values)]

    results_of = work_out if cache is None else remembering(cache, steps, work_out)

    def on_row(row: Row) -> Row:
        return exchange.merge(row, results_of([row[at] for at in exchange.taken]))

    def on_stack(row: Row) -> Row:
        stack = row[exchange.taken[0]]
        for step in steps:
            has_frames = step.takes_frames and stack.ndim > 4
            stack = step(stack) if has_frames else step.on_stack(stack)
        return exchange.merge(row, [np.ascontiguousarray(stack)])

    stacks = len(exchange.inputs) == 1 and all(isinstance(s, StackTransform) for s in steps)
    # What a forked worker remembered would be lost with it.
    processes = python_multiprocessing and cache is None
    stream = map_rows(
        source,
        f"map({', '.join(name_of(step) for step in steps)}) failed",
        on_row,
        config.workers(num_parallel_workers, user_code=user_code, processes=processes),
        on_stack if stacks and not user_code and cache is None else None,
    )
    return stream, exchange.columns
