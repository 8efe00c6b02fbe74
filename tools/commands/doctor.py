"""`gradloom doctor`: what this machine has, what it lacks, and whether kernels run on it.

Given a path, it examines that project instead.

It must work when the rest does not. So each check imports what it needs itself, and whatever could
crash or hang runs in a process of its own.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from gradloom.runtime.system import resources
from gradloom.tools.inspection.display import counted, in_bytes, printable

_PATIENCE_SECONDS = 60.0
_MPI_LIBRARY = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.Get_library_version())
"""
_CUDNN = """
from gradloom.runtime.devices.cuda.cudnn import load_frontend
frontend = load_frontend()
print(frontend.backend_version_string(), "with frontend", frontend.__version__)
"""


class Finding(NamedTuple):
    status: Literal["ok", "absent", "FAILED"]
    """Only what is optional can be absent."""
    text: str
    advice: str = ""


class ProbeError(Exception):
    """Why a child process gave no answer."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help="a script or a project's folder: list what it uses that Gradloom lacks",
    )
    parser.add_argument(
        "--mindspore", type=int, choices=(1, 2), help="the release to check PATH against"
    )
    parser.epilog = "The status is 1 if something is broken, and 0 if only options are absent."


def main(args: argparse.Namespace) -> int:
    return _examine_project(args.path, args.mindspore) if args.path else _examine_machine()


def _examine_project(path: Path, major: int | None) -> int:
    from gradloom.runtime.system import settings
    from gradloom.tools.inspection.project_report import examine

    report = examine(path, major or settings.current().mindspore)
    print(*map(printable, report.lines()), sep="\n")
    return 1 if report.fault_count else 0


def _examine_machine() -> int:
    healthy = True
    for name, check in CHECKS.items():
        try:
            finding = check()
        except Exception as error:
            finding = Finding("FAILED", str(error) or repr(error))
        print(f"{name:<14}{finding.status:<8}{printable(finding.text)}", flush=True)
        if finding.advice:
            print(f"{'':<22}{finding.advice}", flush=True)
        healthy &= finding.status != "FAILED"
    return 0 if healthy else 1


def _versions() -> Finding:
    packages = [f"{x} {metadata.version(x)}" for x in ("gradloom", "numpy", "llvmlite")]
    python = f"Python {platform.python_version()} on {platform.system()}"
    return Finding("ok", ", ".join([*packages, python]))


def _cpu() -> Finding:
    from llvmlite import binding

    from gradloom.runtime.devices.cpu import processor

    features = dict.fromkeys(
        x for target in processor.usable_targets()[::-1] for x in target.features
    )
    name = f"{platform.machine()} {binding.get_host_cpu_name()}"
    return Finding("ok", f"{name}: {' '.join(features) or 'no vector extension that is supported'}")


def _target() -> Finding:
    from gradloom.runtime.devices.cpu import processor

    machine = processor.machine()
    caches = f"{in_bytes(machine.l1_bytes)} of L1 and {in_bytes(machine.l2_bytes)} of L2"
    return Finding("ok", f"{machine.target.name}, tuned for {caches}")


def _threads() -> Finding:
    from gradloom.runtime.system import settings

    source = f", set by {settings.THREADS}" if os.environ.get(settings.THREADS) else ""
    cpus = counted(len(resources.allowed_cpus()), "logical CPU")
    return Finding("ok", f"{resources.thread_count()}{source}; this process may use {cpus}")


def _cache() -> Finding:
    from gradloom.runtime.system import settings

    folder, sizes = resources.cache_folder().absolute(), []
    # The folder is made on first use, in the nearest one that exists.
    nearest = next(x for x in (folder, *folder.parents) if os.path.lexists(x))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        advice = f"Every run compiles afresh. Set {settings.CACHE} to a folder that you can write"
        return Finding("FAILED", f"{folder} is not writable: {error.strerror}", advice)
    for entry in folder.glob("*"):
        with suppress(FileNotFoundError):  # A running job renames its temporary files.
            sizes.append(entry.stat().st_size)
    entries = f"{len(sizes):,} {'entry' if len(sizes) == 1 else 'entries'}"
    return Finding("ok", f"{folder}: {entries}, {in_bytes(sum(sizes))}, writable")


def _mpi_library() -> Finding:
    if find_spec("mpi4py") is None:
        return Finding("absent", "no mpi4py", "For several ranks: pip install 'gradloom[mpich]'")
    try:
        library = _first_line(_output([sys.executable, "-P", "-c", _MPI_LIBRARY]))
    except ProbeError as error:
        advice = "pip install 'gradloom[mpich]', or set MPI4PY_LIBMPI to a cluster's libmpi.so"
        return Finding("FAILED", f"mpi4py cannot load MPI: {error}", advice)
    return Finding("ok", f"mpi4py {metadata.version('mpi4py')} with {library}")


def _mpi_launcher() -> Finding:
    from gradloom.runtime.launch.launcher import find_launcher

    launcher = find_launcher()
    if launcher is None:
        advice = "For `gradloom run -n`: pip install 'gradloom[mpich]', or put an mpiexec on PATH"
        return Finding("absent", "no mpiexec", advice)
    try:
        _output([launcher, "--version"])
    except ProbeError as error:
        return Finding("FAILED", f"{launcher} --version: {error}")
    return Finding("ok", launcher)


def _gpu() -> Finding:
    from gradloom.runtime.devices.cuda.driver import INSTALL, has_driver

    if not has_driver():
        return Finding("absent", "no NVIDIA driver")
    if find_spec("cupy") is None:
        return Finding("absent", "an NVIDIA driver, but no CuPy", INSTALL)
    try:
        return Finding("ok", _try_device("cuda"))
    except ProbeError as error:
        return Finding("FAILED", str(error))


def _cudnn() -> Finding:
    from gradloom.runtime.devices.cuda.cudnn import is_installed
    from gradloom.runtime.devices.cuda.driver import INSTALL, has_driver

    if not is_installed():
        advice = f"Convolutions on a GPU are slower without it. {INSTALL}" if has_driver() else ""
        return Finding("absent", "no nvidia-cudnn-frontend", advice)
    try:
        return Finding("ok", _first_line(_output([sys.executable, "-P", "-c", _CUDNN])))
    except ProbeError as error:
        return Finding("FAILED", str(error))


def _onnx() -> Finding:
    if find_spec("onnx") is None:
        return Finding("absent", "no onnx package", "To export: pip install 'gradloom[onnx]'")
    return Finding("ok", f"onnx {metadata.version('onnx')}")


def _self_test() -> Finding:
    try:
        return Finding("ok", _try_device("cpu"))
    except ProbeError as error:
        return Finding("FAILED", str(error), "`gradloom run --device reference` needs no kernel")


def _try_device(name: str) -> str:
    # With a cache of its own, so that the kernel is really compiled.
    with tempfile.TemporaryDirectory(prefix="gradloom-doctor-") as cache:
        variables = {"GRADLOOM_CACHE": cache, "GRADLOOM_DUMP_IR": "", "GRADLOOM_PROFILE": ""}
        command = [sys.executable, "-P", "-m", "gradloom.tools.commands.self_test", name]
        return _first_line(_output(command, variables))


CHECKS: dict[str, Callable[[], Finding]] = {
    "versions": _versions,
    "cpu": _cpu,
    "target": _target,
    "threads": _threads,
    "cache": _cache,
    "mpi library": _mpi_library,
    "mpi launcher": _mpi_launcher,
    "gpu": _gpu,
    "cudnn": _cudnn,
    "onnx": _onnx,
    "self-test": _self_test,
}


def _output(command: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    """Files take the output, since a pipe stays open for as long as any grandchild lives."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        try:
            status = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                env={**os.environ, **(variables or {})},
                timeout=_PATIENCE_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            raise ProbeError(f"no answer in {_PATIENCE_SECONDS:g} s") from None
        if status < 0:
            raise ProbeError(f"it crashed ({signal.strsignal(-status)})")
        file = errors if status else out
        file.seek(0)
        text = file.read().decode(errors="replace").strip()
    if status:
        raise ProbeError(text.rpartition("\n")[2] or f"it ended with status {status}")
    return text


def _first_line(text: str) -> str:
    return " ".join(text.partition("\n")[0].strip("\0").split())
