"""Has the real cuDNN plan a benchmark's convolutions for an H100, which needs no GPU.

    python cudnn_offline.py WORKLOAD PRECISION

It prints each that has no plan within its workspace, and then how many there are in all.
"""

import json
import sys

from benchmark_kernels import kernels_of

from gradloom.compiler.codegen.cuda.draft import TimedChoice
from gradloom.compiler.codegen.cuda.library_steps import Convolve
from gradloom.runtime.devices.cuda.cudnn import Plans, load_frontend
from gradloom.runtime.devices.cuda.vendor_calls import WORKSPACE_BYTES

H100 = {
    "deviceVer": 900, "deviceName": "NVIDIA H100 80GB HBM3", "pciDeviceId": 0x2330,
    "multiProcessorCount": 132, "warpSize": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
    "oversizedSharedMemoryPerBlock": 0, "reservedSharedMemoryPerBlock": 1024,
    "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
    "maxGridSize": [2**31 - 1, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
    "isTccDriver": 0, "supportCoopLaunch": 1, "cudaDeviceId": 0, "driverVer": 13000,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "memoryBusWidth": 5120,
    "l2CacheSize": 50 << 20, "totalGlobalMem": 80 << 30,
}  # fmt: skip


def convolutions(kernel):
    """Each with the bytes of workspace that it may use."""
    for step in kernel.steps:
        if isinstance(step, TimedChoice):
            for candidate in step.candidates.values():
                yield from convolutions(candidate)
        elif isinstance(step, Convolve):
            yield step, max(kernel.workspace[step.scratch], WORKSPACE_BYTES)


def main(workload, precision):
    frontend = load_frontend()
    h100 = {"device_property": frontend.create_device_properties(json.dumps(H100))}
    steps = {pair for x in kernels_of(workload, precision) for pair in convolutions(x)}
    for step, room in steps:
        for tf32 in {False, precision == "float32"}:
            plans = Plans(frontend, step, tf32, sm_version=90, **h100)
            needs = map(plans.build, plans.numbers.values())
            if not any(nbytes is not None and nbytes <= room for nbytes in needs):
                print(f"no plan, with TF32 {tf32}: {step}")
    print(len(steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
