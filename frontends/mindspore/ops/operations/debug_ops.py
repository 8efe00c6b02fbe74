"""Primitives that watch a run and leave its results alone."""

from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.ops.primitive import _plain_primitives


def _summary(name: str, value: Any) -> None:
    notice("summaries for MindInsight are not recorded")


globals().update(
    _plain_primitives(
        __name__,
        ScalarSummary=_summary,
        TensorSummary=_summary,
        ImageSummary=_summary,
        HistogramSummary=_summary,
    )
)

publish(globals())
