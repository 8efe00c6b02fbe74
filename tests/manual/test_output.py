"""A page's script, run by the commands in its `console` blocks, prints what those show."""

import os
import re
import subprocess
import sys

import pytest
from support.manual import PAGES, ROOT, blocks_of

SHOWING = [page for page in PAGES if blocks_of(page, "console")]
DECIMAL = re.compile(r"\d+\.\d+")


def same_line(shown, printed):
    """Rounding differs between processors, and may move a decimal's last place."""
    if DECIMAL.sub("#", shown) != DECIMAL.sub("#", printed):
        return False
    pairs = zip(DECIMAL.findall(shown), DECIMAL.findall(printed), strict=True)
    return all(abs(float(a) - float(b)) < 1.5 * 10 ** -len(a.partition(".")[2]) for a, b in pairs)


def fits(shown, printed):
    """Whether the lines are the same, where "..." stands for any number of them."""
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(fits(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and fits(shown[1:], printed[1:])


def forms(lines):
    """What is left of a profile without its times, which decide its numbers and its order."""
    return {" ".join(re.sub(r"\d[\d.,]*", "#", line).split()) for line in lines if line != "..."}


def test_the_readme_and_the_guide_show_output():
    assert {page.name for page in SHOWING} >= {"README.md", "guide.md"}


@pytest.mark.parametrize("page", SHOWING, ids=lambda page: page.name)
def test_the_output_is_what_the_script_prints(page, tmp_path):
    (script,), consoles = blocks_of(page, "python"), blocks_of(page, "console")
    (tmp_path / re.search(r"\w+\.py", consoles[0])[0]).write_text(script)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for command, *shown in map(str.splitlines, consoles):
        done = subprocess.run(
            [sys.executable, "-m", "gradloom.tools.main", *command.split()[2:]],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        printed = done.stdout.replace(f"{tmp_path}/", "").splitlines()
        report = f"{command}\n{done.stdout}"
        assert done.returncode == (1 if "Error: " in shown[-1] else 0), report
        if "--profile" in command:
            assert forms(shown) <= forms(printed), report
        else:
            assert fits(shown, printed), report
