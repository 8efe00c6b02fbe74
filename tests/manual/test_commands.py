"""The manual's commands run, and what it names is there."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support.manual import PAGES, ROOT

TRAIN = """
import mindspore as ms, numpy as np
class Net(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = ms.nn.Conv2d(1, 2, 1)
    def construct(self, x):
        return self.conv1(x)
net = Net()
net(ms.Tensor(np.ones((1, 1, 2, 2), np.float32)))
for name in ("epoch1", "epoch2"):
    ms.save_checkpoint(net, name)
"""


def printed_commands(page):
    text = page.read_text().replace("\\\n", "")
    found = re.findall(r"^    (gradloom [^#|\n]*)", text, re.MULTILINE)
    # Left out: synopses, what needs a GPU, and examples and benchmarks, which are slow.
    return [x.strip() for x in found if not re.search(r"\[|examples/|benchmarks/|cuda|FILE", x)]


def test_the_gradloom_commands_run(tmp_path):
    (tmp_path / "package").mkdir()
    for name in ("train.py", "package/train.py"):
        (tmp_path / name).write_text(TRAIN)
    for name in ("step.ir", "old.ir", "new.ir"):
        shutil.copy(ROOT / "tests/compiler/passes/general/autodiff.ir", tmp_path / name)
    model = ROOT / "tests/conformance/files/cntk_classifier.model"
    shutil.copy(model, tmp_path / "ResNet_20.model")
    commands = dict.fromkeys(command for page in PAGES for command in printed_commands(page))
    assert len(commands) > 15
    variables = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    for command in sorted(commands, key=lambda command: " run " not in command):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_paths_and_targets_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{file}#{anchor}"
    folders = "benchmarks|compiler|examples|frontends|runtime|tests|tools"
    for path in re.findall(rf"(?<![\w./])((?:{folders})/[\w/.*-]*\w)", text):
        assert list(ROOT.glob(path)), path
    for target in re.findall(r"(?:^    |`)make ([\w-]+)", text, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(), target
