"""A few of the random eager programs, and proof that the comparison notices a late read."""

import pytest
from fuzz import eager_programs

from gradloom.runtime import State
from gradloom.runtime.system import settings


@pytest.fixture(autouse=True)
def pynative(monkeypatch):
    monkeypatch.setenv(settings.MINDSPORE, "2")
    monkeypatch.setattr("gradloom.frontends.mindspore._core.run_context._given", {})


def test_pending_graphs_give_the_same_bits_in_numpy():
    for seed in range(40):
        eager_programs.check(seed, compiles=False)


def test_kernels_agree():
    for seed in range(6):
        eager_programs.check(seed, compiles=True)


def test_kernels_with_symbols_agree():
    eager_programs.check(1, compiles=True, sides=(6, 5, 9, 7))


def test_a_parameter_that_is_read_too_late_is_noticed(monkeypatch):
    monkeypatch.setattr(State, "_recall", lambda self: None)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(40):
            eager_programs.check(seed, compiles=False)
