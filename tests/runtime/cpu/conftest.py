import pytest

from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.runtime.devices.cpu import host

TARGETS = {target.name: target for target in host.usable_targets() if not target.dot}


@pytest.fixture(params=[*TARGETS, "cramped"])
def machine(request, monkeypatch):
    """Each instruction set that runs here, and caches so small that every block is split."""
    if request.param == "cramped":
        chosen = Machine(host.usable_targets()[0], threads=3, l1_bytes=4 << 10, l2_bytes=32 << 10)
    else:
        chosen = Machine(TARGETS[request.param], threads=2)
    monkeypatch.setattr(host, "machine", lambda: chosen)
    return request.param
