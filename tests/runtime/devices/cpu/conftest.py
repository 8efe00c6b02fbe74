import pytest

from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.runtime.devices.arenas import ArenaPool
from gradloom.runtime.devices.cpu import processor

TARGETS = {target.name: target for target in processor.usable_targets() if not target.dot}


@pytest.fixture(params=[*TARGETS, "cramped"])
def machine(request, monkeypatch):
    """Each instruction set that runs here, and caches so small that every block is split."""
    if request.param == "cramped":
        chosen = Machine(
            processor.usable_targets()[0], threads=3, l1_bytes=4 << 10, l2_bytes=32 << 10
        )
    else:
        chosen = Machine(TARGETS[request.param], threads=2)
    monkeypatch.setattr(processor, "machine", lambda: chosen)
    return request.param


@pytest.fixture(autouse=True)
def dirty_arenas(monkeypatch):
    """No kernel may count on what an arena holds. All ones is NaN, and shows."""

    def take(self, nbytes, user, take=ArenaPool.take):
        arena = take(self, nbytes, user)
        arena.block[:nbytes] = 255
        return arena

    monkeypatch.setattr(ArenaPool, "take", take)
