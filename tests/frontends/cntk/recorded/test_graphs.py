import runpy
from pathlib import Path

import cntk as C
import pytest

CASES = runpy.run_path(str(Path(__file__).with_name("graphs.py")))


@pytest.mark.parametrize("name", CASES["GRAPHS"])
def test_values_and_gradients_are_those_of_cntk_before_and_after_saving(name, tmp_path):
    CASES["check"](name, CASES["build"](name))
    CASES["build"](name).save(tmp_path / "model")
    CASES["check"](name, C.load_model(tmp_path / "model"))
