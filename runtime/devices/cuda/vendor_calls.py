"""Prepares the steps that are calls of cuBLAS or cuDNN, each in the way that is fastest."""

from collections.abc import Callable
from functools import cached_property

from gradloom.compiler.codegen.cuda.library_steps import Gemm, LibraryStep
from gradloom.compiler.codegen.loops.instructions import Place
from gradloom.compiler.errors import DeviceError, notice
from gradloom.runtime.devices.cuda.cublas import Cublas
from gradloom.runtime.devices.cuda.cublas_lt import CublasLt
from gradloom.runtime.devices.cuda.cudnn import Cudnn
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.devices.cuda.tuner import Options, Tuner

WORKSPACE_BYTES = 32 << 20
_WORTH_TIMING = 1 << 24
"""Multiplications. Fewer take about as long as a launch, whichever kernel does them."""


class Vendor:
    """Each library is loaded when it is first needed."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.tuner = gpu, Tuner(gpu)

    @cached_property
    def _workspace(self) -> Block:
        """It is fixed, so that a capture allocates nothing. All calls are on one stream."""
        return self.gpu.allocate(WORKSPACE_BYTES)

    @cached_property
    def cublas(self) -> Cublas:
        return Cublas(self.gpu, self._workspace)

    @cached_property
    def _cublas_lt(self) -> CublasLt:
        return CublasLt(self.gpu, self._workspace)

    @cached_property
    def cudnn(self) -> Cudnn | None:
        try:
            return Cudnn(self.gpu, self._workspace)
        except DeviceError as error:
            notice(f"convolutions and attention will be slower, because {error}")
            return None

    def version(self, step: LibraryStep) -> int:
        """That of the step's library, or 0 if it is missing."""
        library = self.cublas if isinstance(step, Gemm) else self.cudnn
        return library.version if library else 0

    def options(self, step: LibraryStep, block: Callable[[Place], Block], tf32: bool) -> Options:
        if isinstance(step, Gemm):
            plain = self.cublas.options(step, block, tf32)
            if plain and step.batch * step.m * step.n * step.k < _WORTH_TIMING:
                return plain
            return {**plain, **self._cublas_lt.options(step, block, tf32)}
        return self.cudnn.options(step, block, tf32) if self.cudnn else {}
