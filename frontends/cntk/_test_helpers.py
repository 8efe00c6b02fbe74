"""What tutorials and users' tests import from the helpers of CNTK's own tests."""

import os

import numpy as np

from gradloom.frontends.cntk.device import cntk_device, try_set_default_device

__all__ = [
    "AA",
    "PRECISION_TO_TYPE",
    "TOLERANCE_ABSOLUTE",
    "cntk_device",
    "set_device_from_pytest_env",
]

AA = np.asarray
PRECISION_TO_TYPE = {"float": np.float32, "double": np.float64}
TOLERANCE_ABSOLUTE = 1e-6


def set_device_from_pytest_env() -> None:
    """`TEST_DEVICE` chooses the CPU if it is `cpu`, and otherwise the first GPU."""
    if (wanted := os.environ.get("TEST_DEVICE")) is not None:
        try_set_default_device(cntk_device(-1 if wanted == "cpu" else 0))
