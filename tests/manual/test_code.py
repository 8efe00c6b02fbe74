"""The Python in the manual runs as it is printed."""

import subprocess
import sys
from pathlib import Path

from support.manual import DOCS, PAGES, blocks_of

WHOLE = DOCS / "internals" / "extending.md"
"""Its blocks make up one script."""
NOT_FRAGMENTS = [WHOLE.name, "architecture.md"]


def run(source, folder, *launcher):
    (folder / "page.py").write_text(source)
    command = [sys.executable, *launcher, "page.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_page_on_extending_runs_as_one_script(tmp_path):
    blocks = blocks_of(WHOLE, "python")
    assert len(blocks) > 7
    run("\n".join(blocks), tmp_path)


def test_each_fragment_runs_in_its_surroundings(tmp_path):
    # test_output.py runs the script of a page that shows output.
    pages = [x for x in PAGES if x.name not in NOT_FRAGMENTS and not blocks_of(x, "console")]
    lines = [(Path(__file__).parent / "surroundings.py").read_text()]
    for page, block in [(x.name, block) for x in pages for block in blocks_of(x, "python")]:
        lines.append(f"exec(compile({block!r}, {page!r}, 'exec'), {{**globals(), 'net': Net()}})")
        lines.append("context.reset_auto_parallel_context()")
    assert len(lines) > 10
    run("\n".join(lines), tmp_path, "-m", "gradloom.tools.main", "run", "--device", "reference")
