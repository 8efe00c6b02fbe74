import json
from typing import NamedTuple

import pytest

from gradloom.compiler import errors
from gradloom.tools.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one line that a bad input gets."""
        assert (self.status, self.out, self.err.count("\n")) == (1, "", 1), self
        return self.err.strip()


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `gradloom` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(errors, "_given", set())

    def command(*words):
        capsys.readouterr()
        return Outcome(main(list(map(str, words))), *capsys.readouterr())

    return command
