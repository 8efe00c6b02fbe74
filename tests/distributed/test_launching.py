import pytest

from gradloom.runtime.system.job import Job, current_job

REPORT = """
import os
from mindspore import Tensor, ops
from mindspore.communication import get_rank, init
init()
total = ops.AllReduce()(Tensor([get_rank() + 1]))
print("rank", get_rank(), os.environ["RANK_SIZE"], total.asnumpy())
"""


def test_exec_runs_a_script_written_for_open_mpi(gradloom, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    options = "--allow-run-as-root -n 2 --output-filename logs --merge-stderr-to-stdout -x A=b"
    gradloom("exec", "sh", "-c", f"mpirun {options} --mca btl self,tcp python report.py")
    logs = "".join(path.read_text() for path in tmp_path.glob("logs/**/*stdout"))
    assert "rank 0 2 [3]" in logs and "rank 1 2 [3]" in logs


def test_exec_joins_ranks_that_a_loop_starts_each_in_its_own_folder(gradloom, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    loop = "for r in 0 1 2; do mkdir -p d$r; (cd d$r; RANK_ID=$r python ../report.py) & done; wait"
    output = gradloom("exec", "sh", "-c", f"export RANK_SIZE=3; {loop}; {loop}")
    assert sorted(output.splitlines()) == [f"rank {n // 2} 3 [6]" for n in range(6)]


def test_a_rank_size_with_no_launcher_gets_a_notice(gradloom, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    assert "trains alone" in gradloom("run", "report.py", RANK_SIZE="8")


@pytest.mark.parametrize(
    ("words", "message"),
    [(["exec", "no-such-command"], "cannot run"), (["run", "-n", "0", "x.py"], "positive")],
)
def test_bad_commands(gradloom, words, message):
    assert message in gradloom(*words, fails=True)


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        (
            "OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1",
            Job(8, 5, 1),
        ),
        ("PMI_SIZE=8 PMI_RANK=5 MPI_LOCALRANKID=1", Job(8, 5, 1)),
        ("PMI_SIZE=8 PMI_RANK=5 SLURM_LOCALID=1", Job(8, 5, 1)),
        ("SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=5 SLURM_LOCALID=1", Job(8, 5, 1)),
        ("SLURM_NTASKS=8 SLURM_PROCID=0", Job()),
    ],
)
def test_each_launchers_variables(monkeypatch, variables, job):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    assert current_job() == job
