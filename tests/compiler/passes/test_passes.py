"""Runs the text tests in this folder. docs/internals/testing.md explains how they are written."""

import re
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import Options

from gradloom.compiler.ir import print_graph
from gradloom.compiler.ir.parser import load_graph
from gradloom.compiler.pipeline import PASSES
from gradloom.tools.main import main

FILES = sorted(Path(__file__).parent.rglob("*.ir"))


def directives(path, name):
    return re.findall(rf"^\s*// {name}\b:? *(.*)$", path.read_text(), re.MULTILINE)


def options_of(path):
    (line,) = directives(path, "RUN")
    words = shlex.split(line)
    assert words[:2] == ["gradloom", "opt"]
    return words[2:]


def last_pass(path):
    options = options_of(path)
    return options[options.index("--passes") + 1].split(",")[-1]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_text(path, capsys, tmp_path):
    status = main(["opt", str(path), *options_of(path)])
    output, messages = capsys.readouterr()
    assert status == 0, messages

    remarks = directives(path, "REMARK")
    for remark in remarks:
        assert remark in messages
    for line in messages.splitlines():
        if line.startswith("not fully checked"):
            assert any(remark in line for remark in remarks), line

    if directives(path, "UNCHANGED"):
        assert output == print_graph(load_graph(path))
    else:
        printed = tmp_path / "output.ir"
        printed.write_text(output)
        assert Matcher.from_opts(Options(str(path), str(printed))).run() == 0, output


@pytest.mark.parametrize("name", PASSES)
def test_every_pass_has_a_test_where_it_fires_and_one_where_it_must_not(name):
    files = [path for path in FILES if last_pass(path) == name]
    assert all("--check-values" in options_of(path) for path in files)
    assert any(directives(path, "CHECK") for path in files)
    assert any(directives(path, "UNCHANGED") or directives(path, "CHECK-NOT") for path in files)
    assert any(path.stem.endswith("_declines") for path in files)
