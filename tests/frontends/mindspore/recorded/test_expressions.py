import runpy
from pathlib import Path

import numpy as np
import pytest

CASES = runpy.run_path(str(Path(__file__).with_name("expressions.py")))
RECORDED = np.load(CASES["RECORD"])


@pytest.mark.parametrize("name", CASES["SMOOTH"] | CASES["OTHER"])
def test_values_and_gradients_are_those_of_mindspore(name):
    results = CASES["evaluate"](name)
    assert len(results) == sum(key.startswith(f"{name}/") for key in RECORDED)
    for number, result in enumerate(results):
        expected = RECORDED[f"{name}/{number}"]
        assert (result.shape, result.dtype.kind) == (expected.shape, expected.dtype.kind)
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
