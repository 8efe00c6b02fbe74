"""Loads functions with constants and a call, while only a few pages are free above 3 GB of data."""

import ctypes
import math
import mmap

import numpy as np

from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.devices.interface import Statistics

TEXT = """
declare double @cbrt(double)
define double @kernel(double %x) {{
  %sum = fadd double %x, {}
  %root = call double @cbrt(double %sum)
  ret double %root
}}
"""


def pages(nbytes):
    return np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)


loader, machine = Loader(Statistics()), processor.machine()
above, data = [pages(mmap.PAGESIZE) for _ in range(8)], pages(3 << 30)
for number in range(4):
    while (page := pages(mmap.PAGESIZE)).ctypes.data > data.ctypes.data:
        above.append(page)
    del above[: number + 1]
    function = loader.load_one(TEXT.format(number + 0.1), machine)
    root = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(function.address)(2.0)
    assert math.isclose(root**3, number + 2.1)
