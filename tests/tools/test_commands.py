"""The command reference matches the parsers, and no command ends in a traceback."""

import argparse
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import DOCS

from gradloom.tools import main
from gradloom.tools.commands import doctor

REFERENCE = (DOCS / "reference" / "commands.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^## `gradloom ?(\w*)`\n(.*?)(?=^## |\Z)", REFERENCE))
TESTS = Path(__file__).parents[1]
FILES = {
    "model": TESTS / "conformance/files/cntk_classifier.model",
    "ckpt": TESTS / "conformance/files/mindspore_1.0_convnet.ckpt",
    "ckp": TESTS / "frontends/cntk/fixtures/version1.ckp",
    "ir": TESTS / "compiler/fixtures/version_1.ir",
}
READERS = [["inspect"], ["export", "-o", "out.onnx"]]


def first_column(section):
    return " ".join(re.findall(r"(?m)^\| (.*?) \| ", section))


def flags_of(*modules):
    for module in modules:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"gradloom.tools.commands.{module}").add_arguments(parser)
        yield from (flag for action in parser._actions for flag in action.option_strings)


def test_every_command_has_a_section():
    assert set(SECTIONS) == {"", *main._COMMANDS}


@pytest.mark.parametrize("name", main._COMMANDS)
def test_the_reference_has_exactly_the_flags(name):
    documented = re.findall(r"`(--?[a-z][-a-z0-9]*)", first_column(SECTIONS[name]))
    assert set(documented) == set(flags_of(name, *["run_ir"] * (name == "run")))


def test_the_reference_has_the_flags_of_gradloom_itself(capsys):
    with pytest.raises(SystemExit):
        main.main(["--help"])
    flags = set(re.findall(r"--[a-z][-a-z0-9]*", capsys.readouterr().out))
    assert flags == set(re.findall(r"`(--[a-z][-a-z0-9]*)`", SECTIONS[""]))


def test_the_reference_has_the_lines_of_doctor():
    machine = SECTIONS["doctor"].partition("###")[0]
    assert re.findall(r"`(\w.*?)`", first_column(machine)) == list(doctor.CHECKS)


@pytest.mark.parametrize("words", READERS)
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.model", None, "No such file"),
        ("empty.ckpt", b"", "is empty"),
        ("picture.png", b"\x89PNG\r\n\x1a\n", "is not IR text, a MindSpore checkpoint or a CNTK"),
        ("net.onnx", b"\x08\x08\x12\x08gradloom", "is not IR text"),
        ("page.model", b"<html>Not found</html>", "is not a CNTK model"),
        ("big.model", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("old", "BCN\0".encode("utf-16-le"), "is cut short"),
    ],
)
def test_a_bad_file_gets_one_line(command, words, name, content, cause):
    if content is not None:
        Path(name).write_bytes(content)
    line = command(*words, name).refusal
    assert re.match(rf"gradloom {words[0]}: (cannot read )?{name}", line) and cause in line


@pytest.mark.parametrize("words", READERS)
@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("named", [True, False])
def test_a_cut_file_gets_one_line(command, words, kind, named):
    data, path = FILES[kind].read_bytes(), Path(f"cut.{kind}" if named else "cut")
    for length in 1, 3, 20, 50, len(data) // 3, len(data) // 2, len(data) - 3:
        path.write_bytes(data[:length])
        assert path.name in command(*words, path).refusal
    assert os.listdir() == [path.name]


def test_a_named_pipe_is_refused_without_waiting(command):
    os.mkfifo("pipe")
    assert "not a regular file" in command("inspect", "pipe").refusal


def run_into(stdout):
    words = [sys.executable, "-m", "gradloom.tools.main", "opt", FILES["ir"]]
    return subprocess.run(words, stdout=stdout, stderr=subprocess.PIPE, text=True)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = run_into(pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        done = run_into(full)
    assert (done.returncode, done.stderr) == (1, "gradloom opt: No space left on device\n")
