"""The import contracts that `make lint` holds."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_new_loose_file_breaks_the_contracts(tmp_path):
    package = tmp_path / "gradloom"
    for folder in ("compiler", "runtime", "frontends", "tools"):
        shutil.copytree(ROOT / folder, package / folder, ignore=shutil.ignore_patterns("*.pyc"))
    (package / "__init__.py").touch()
    folders = ("compiler", "runtime", "frontends.mindspore", "frontends.cntk", "tools")
    for folder in folders:
        package.joinpath(*folder.split("."), "loose.py").touch()
    command = [Path(sys.executable).with_name("lint-imports"), "--config", ROOT / ".importlinter"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    for folder in folders:
        assert f"- gradloom.{folder}.loose\n" in result.stdout
