"""A few of the random programs, and proof that the comparison notices a stale trace."""

import pytest
from fuzz import programs

from gradloom.frontends.common.tracing.symbols import TraceSymbols
from gradloom.frontends.common.watching.guards import Guards
from gradloom.runtime.system import settings


@pytest.fixture(autouse=True)
def pynative(monkeypatch):
    monkeypatch.setenv(settings.MINDSPORE, "2")
    monkeypatch.setenv(settings.DEVICE, "reference")
    monkeypatch.setattr("gradloom.frontends.mindspore._core.run_context._given", {})


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_programs_agree_with_plain_python(first):
    for seed in range(first, first + 10):
        programs.check(seed)


def test_a_stale_trace_is_noticed(monkeypatch):
    monkeypatch.setattr(Guards, "hold", lambda self: True)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(40):
            programs.check(seed)


def test_a_dropped_guard_on_sizes_is_noticed(monkeypatch):
    monkeypatch.setattr(TraceSymbols, "is_negative", lambda self, extent: self.value(extent) < 0)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(2, 120, 3):
            programs.check(seed)
