"""Starting ranks with whichever mpiexec is at hand.

Run as a module, this is the `mpirun` that `gradloom exec` gives to a user's launch script. Those
scripts are written for Open MPI, so for MPICH's launcher it translates their options.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from gradloom.runtime.launch.faults import INSTALL_MPI
from gradloom.runtime.system.job import forget_rank

SHIMS = "GRADLOOM_SHIMS"
"""The folder of `gradloom exec`'s stand-ins, which is not searched for the real launcher."""
_OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
# Open MPI's options that cannot affect results, each with its number of values.
_TUNING = {
    **dict.fromkeys(["allow-run-as-root", "oversubscribe", "report-bindings", "q", "quiet"], 0),
    **dict.fromkeys(["merge-stderr-to-stdout", "use-hwthread-cpus", "display-map"], 0),
    **dict.fromkeys(["bind-to", "map-by", "rank-by"], 1),
    "mca": 2,
}
_RENAMED = {"np": "n", "c": "n", "N": "ppn", "npernode": "ppn", "H": "hosts", "host": "hosts"}
_WITH_A_VALUE = {"n", "ppn", "hosts", "hostfile", "machinefile", "f", "wdir", *_RENAMED}


class NoLauncherError(Exception):
    pass


def find_launcher() -> str | None:
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    path = os.pathsep.join(folder for folder in folders if folder != os.environ.get(SHIMS))
    return shutil.which("mpiexec", path=path)


def mpiexec(arguments: Sequence[str]) -> list[str]:
    """The command for these arguments, with the environment made ready for it."""
    launcher = find_launcher()
    if launcher is None or find_spec("mpi4py") is None:
        raise NoLauncherError(f"several ranks need mpi4py and an mpiexec. {INSTALL_MPI}")
    forget_rank()
    version = subprocess.run([launcher, "--version"], capture_output=True, text=True).stdout
    if "open-mpi" in version.lower().replace(" ", "-"):
        os.environ.update({**_OPEN_MPI_DEFAULTS, **os.environ})
        return [launcher, *arguments]
    return [launcher, *_for_mpich(list(arguments))]


def _for_mpich(words: list[str]) -> Iterator[str]:
    while words and words[0].startswith("-"):
        option = words[0].lstrip("-")
        if len(words) <= _TUNING.get(option, 1):
            break
        if option in _TUNING:
            del words[: 1 + _TUNING[option]]
            continue
        if option == "tag-output":
            yield "-prepend-rank"
            del words[0]
            continue
        if option == "x":
            name, assigns, value = words[1].partition("=")
            yield from ("-genv", name, value) if assigns else ()
        elif option == "output-filename":
            Path(words[1]).mkdir(parents=True, exist_ok=True)
            for stream in ("out", "err"):
                yield from (f"-{stream}file-pattern", f"{words[1]}/rank.%r.std{stream}")
        elif option in _WITH_A_VALUE:
            yield from (f"-{_RENAMED.get(option, option)}", words[1])
        else:
            break
        del words[:2]
    yield from words


if __name__ == "__main__":
    try:
        command = mpiexec(sys.argv[1:])
    except NoLauncherError as error:
        sys.exit(f"mpirun: {error}")
    os.execv(command[0], command)
