"""A short run of `graphs.py`, and proof that its guard pages work."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import DType, TensorType, build_region
from gradloom.runtime import compile_graph

HERE = Path(__file__).parent

STRAY = """
from gradloom.compiler.codegen.loops.accesses import Memory
load = Memory.load
Memory.load = lambda self, offset, guards=(): load(self, offset + {}, guards)
import numpy as np
from gradloom.compiler import ops
from support.compare import run_on, trace
from support.guard_pages import guard_pages
with guard_pages("{}"):
    run_on("cpu", trace(ops.Neg(), x := np.ones(37, np.float32)), [x])
"""


def test_a_few_graphs():
    command = [sys.executable, HERE / "graphs.py", "--count", "20", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "20 graphs; failed seeds: none\n", done.stderr


def test_a_few_symbolic_graphs():
    command = [sys.executable, HERE / "graphs.py", "--symbolic", "--count", "8", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.startswith("8 graphs; failed seeds: none\n"), done.stderr
    assert int(re.search(r"(\d+) runs agree", done.stdout)[1]) > 24


HALF_IDLE = """
from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType
from support.compare import assert_devices_agree, trace
from support.guard_pages import guard_pages
def function(x):
    total = ops.SumPool((3, 3), (2, 1), ((2, 1), (1, 1)))(x)
    return total, ops.cast(total, DType.F16), ops.Exp()(total)
with guard_pages("end"):
    assert_devices_agree(trace(function, TensorType(DType.F64, (4, 3, 5, 3))))
"""


def test_the_idle_half_of_a_wide_vector_is_not_loaded():
    assert subprocess.run([sys.executable, "-c", HALF_IDLE], cwd=HERE.parent).returncode == 0


@pytest.mark.parametrize(("shift", "side"), [(1, "end"), (-1, "start")])
def test_a_kernel_that_strays_by_one_element_is_caught(shift, side, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADLOOM_CACHE", str(tmp_path))
    done = subprocess.run([sys.executable, "-B", "-c", STRAY.format(shift, side)], cwd=HERE.parent)
    assert done.returncode == -signal.SIGSEGV


def test_a_tensor_of_more_than_2_to_the_31_elements():
    """It is made, reduced and read by kernels, and never copied by the host."""
    rows, columns = 33_000, 66_000

    def function(down, across, picks):
        table = ops.Copy()(ops.reshape(down, (rows, 1)) + across)
        keep = build_region("keep", [table], lambda params: params)
        (stored,) = ops.If().emit(ops.reduce_all(picks >= 0), table, regions=[keep, keep.clone()])
        flat = ops.reshape(stored, (rows * columns,))
        return ops.Gather()(flat, picks), ops.ReduceMax((1,))(stored), ops.ReduceMin((0,))(stored)

    down, across = (np.arange(n, dtype=np.uint32) * 7 % m for n, m in ((rows, 101), (columns, 127)))
    arguments = [
        down.astype("u1"),
        across.astype("u1"),
        np.array([5, 2**31 + 3, rows * columns - 1]),
    ]
    picked, largest, least = compile_graph(trace(function, *arguments)).run(arguments)
    assert (
        picked.tolist() == (down[arguments[2] // columns] + across[arguments[2] % columns]).tolist()
    )
    assert (largest == down + 126).all() and (least == across).all()


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_graph_that_needs_more_memory_than_exists_is_refused_at_once(device):
    graph = trace(
        lambda x: ops.Matmul(transpose_b=True)(x, x), TensorType(DType.F32, (3_000_000, 1))
    )
    with pytest.raises(GradloomError, match=r"@main needs 36,000,\d+,\d+,\d+ bytes of memory"):
        compile_graph(graph, device=device)


def test_a_memory_cap_counts_too(tmp_path):
    (tmp_path / "wide.ir").write_text("""graph @wide() {
      %x = iota() {length = 1000000000, dtype = i64} : i64[1000000000]
      return %x
    }""")
    command = f"ulimit -v 4000000; {sys.executable} -m gradloom.tools.main run wide.ir"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert "needs 8,000,000,000 bytes of memory, but this process can have 4,096,000,000" in line
