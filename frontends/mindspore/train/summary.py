"""Summaries cannot affect results, so scripts that write them run without."""

from typing import Any, Self

from gradloom.compiler.errors import notice


class SummaryRecord:
    def __init__(self, log_dir: str, *args: Any, **kwargs: Any) -> None:
        self.log_dir = log_dir
        notice("summaries for MindInsight are not recorded")

    def __enter__(self) -> Self:
        return self

    def _discard(self, *args: Any, **kwargs: Any) -> None:
        pass

    __exit__ = add_value = record = set_mode = flush = close = _discard
