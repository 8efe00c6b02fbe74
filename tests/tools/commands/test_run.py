"""`gradloom run` behaves like `python`, with the frontends under their originals' names."""

import argparse
import os
import subprocess
import sys

import pytest

from gradloom.runtime.system import settings
from gradloom.tools.commands import run as command

RUN = [sys.executable, "-m", "gradloom.tools.main", "run"]


@pytest.fixture
def run(tmp_path):
    def run(source, *words, launcher=RUN, **variables):
        (tmp_path / "project").mkdir(exist_ok=True)
        (tmp_path / "project" / "script.py").write_text(source)
        return subprocess.run(
            [*launcher, *(words or ["project/script.py"])],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("start", [["project/script.py"], ["-m", "project.script"]])
@pytest.mark.parametrize("ending", ["pass", "sys.exit(7)", "sys.exit('stop')", "[][0]", "def"])
def test_a_script_cannot_tell_it_from_python(run, start, ending):
    source = f"import sys\nprint(sys.argv, sys.path, __name__, __file__)\n{ending}\n"
    words = [*start, "-m", "x", "--device", "gpu", "--", "-h"]
    ours, theirs = run(source, *words), run(source, *words, launcher=[sys.executable])
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        theirs.returncode,
        theirs.stdout,
        theirs.stderr,
    )


def test_child_processes_get_the_aliases_and_the_settings(run, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "mindspore.py").write_text("raise SystemExit('shadowed')")
    child = "import os, mindspore as m; print(m.__version__, os.environ['RANK_SIZE'])"
    source = f"""
import os, subprocess, sys
os.chdir("project")
subprocess.run([sys.executable, "-c", {child!r}], check=True)
print(*(int(os.environ[name]) for name in ("RANK_ID", "DEVICE_ID")))
"""
    done = run(source, "--mindspore", "2", "project/script.py", DEVICE_ID="3")
    assert done.stdout.split() == ["2.10.0", "1", "0", "3"], done.stderr


def test_the_installations_own_sitecustomize_still_runs(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    done = run("import sitecustomize; print(sitecustomize.MARK)", PYTHONPATH=str(tmp_path))
    assert done.stdout == "theirs\n"


def test_one_call_gives_the_aliases_without_the_command(run):
    source = (
        "import gradloom.frontends as f\nf.install()\nfrom mindspore import nn\nprint(nn.ReLU())"
    )
    assert run(source, launcher=[sys.executable]).stdout == "ReLU<>\n"


MISMATCH = """
from mindspore import nn, ops
class Net(nn.Cell):
    def construct(self, x):
        return ops.matmul(x, x)
Net()(ops.ones((2, 3)))
"""


def test_an_error_shows_the_scripts_frames_only(run):
    done = run(MISMATCH)
    files = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert done.returncode == 1 and len(files) == 2 and all("script.py" in x for x in files)
    assert "script.py:5 (in Net): matmul(f32[2,3], f32[2,3])" in done.stderr.splitlines()[-1]
    assert "builder.py" in run(MISMATCH, PYTHONDEVMODE="1").stderr


def test_dump_ir_writes_each_stage_even_after_a_change_of_directory(run, tmp_path):
    source = "import os\nfrom mindspore import nn, ops\nos.chdir('project')\nnn.ReLU()(ops.ones(2))"
    done = run(source, "--device", "reference", "--dump-ir", "dump", "project/script.py")
    assert "relu(" in (tmp_path / "dump/000-ReLU/00-traced.ir").read_text(), done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["absent.py"], "absent.py"),
        (["--device", "abacus", "x.py"], "abacus"),
        (["-m"], "name a module"),
    ],
)
def test_bad_usage_gets_a_message_and_no_traceback(run, words, complaint):
    done = run("", *words)
    assert done.returncode == 2 and complaint in done.stderr and "Traceback" not in done.stderr


def test_each_option_sets_the_field_of_its_name():
    parser = argparse.ArgumentParser()
    command.add_settings(parser)
    assert set(vars(parser.parse_args([]))) <= set(settings.Settings._fields)
    assert tuple(settings.VARIABLES) == settings.Settings._fields
