import runpy
from pathlib import Path

import numpy as np
import pytest

CASES = runpy.run_path(str(Path(__file__).with_name("networks.py")))
RECORDED = np.load(CASES["RECORD"])


@pytest.mark.parametrize("name", CASES["NETWORKS"])
def test_training_matches_mindspore(name, device):
    losses, names, values = CASES["NETWORKS"][name]()
    np.testing.assert_allclose(losses, RECORDED[f"{name}/0"], rtol=1e-4, atol=1e-5)
    assert names.tolist() == RECORDED[f"{name}/1"].tolist()
    np.testing.assert_allclose(values, RECORDED[f"{name}/2"], rtol=1e-4, atol=5e-5)
