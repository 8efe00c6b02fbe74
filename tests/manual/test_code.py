"""The Python in the manual runs as it is printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import DOCS

WHOLE = ["python.md", "extending.md"]
"""Pages whose blocks make up one script. The others' are fragments."""
ILLUSTRATIONS = ["architecture.md"]


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run(source, folder, *launcher):
    (folder / "page.py").write_text(source)
    command = [sys.executable, *launcher, "page.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", WHOLE)
def test_a_page_runs_as_one_script(page, tmp_path):
    assert len(blocks_of(page)) > 2
    run("\n".join(blocks_of(page)), tmp_path)


def test_each_fragment_runs_in_its_surroundings(tmp_path):
    pages = [x.name for x in sorted(DOCS.glob("*.md")) if x.name not in WHOLE + ILLUSTRATIONS]
    lines = [(Path(__file__).parent / "surroundings.py").read_text()]
    for page, block in [(x, block) for x in pages for block in blocks_of(x)]:
        lines.append(f"exec(compile({block!r}, {page!r}, 'exec'), {{**globals(), 'net': Net()}})")
        lines.append("context.reset_auto_parallel_context()")
    assert len(lines) > 10
    run("\n".join(lines), tmp_path, "-m", "gradloom.tools.main", "run", "--device", "reference")
