"""Python and executor.ll each spell out where the fields of the pool and of the ring lie."""

import re

import pytest

from gradloom.compiler.codegen.cpu.target import TARGETS
from gradloom.runtime.devices.cpu import executor
from gradloom.runtime.state import queue


@pytest.mark.parametrize(
    ("pattern", "number"),
    [
        (r"%(?:scratch|base)\.at = .*%pool, i64 (\d+)", executor._SCRATCH),
        (r"%stride = .*%pool, i64 (\d+)", executor._SCRATCH_STRIDE),
        (r"%threads = .*%pool, i64 (\d+)", executor._THREADS),
        (r"%count\.at = .*%pool, i64 (\d+)", executor._LAUNCHES),
        (r"%number = add i64 %offset, (\d+)", executor._SLOTS),
        (r"%offset = shl i64 %thread, (\d+)", executor._SLOT_WORDS.bit_length() - 1),
        (r"%taken = load i64, ptr %ring()\n", queue.TAKEN),
        (r"%filled\.at = .*%ring, i64 (\d+)", queue.FILLED),
        (r"%level = .*%ring, i64 (\d+)", queue.WAKE_LEVEL),
        (r"%pipe\.wide = .*%ring, i64 (\d+)", queue.WAKE_PIPE),
        (r"%slots = .*%ring, i64 (\d+)", queue.SLOTS),
        (r"%place = and i64 %taken, (\d+)", queue.CAPACITY - 1),
    ],
)
def test_python_and_the_executor_agree(pattern, number):
    found = re.findall(pattern, executor.executor_source(TARGETS["avx2"]))
    assert {int(text or 0) for text in found} == {number}
