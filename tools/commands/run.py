"""`gradloom run`: Python, with the frontends under the original frameworks' names."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from gradloom.frontends.common.script.aliases import prepare_environment
from gradloom.runtime.launch import faults
from gradloom.runtime.system import job, settings


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=settings.DEVICE_NAMES,
        help="where graphs run (default: cuda if the script asks and can, else cpu)",
    )
    parser.add_argument(
        "--dump-ir", metavar="DIR", type=os.path.abspath, help="write the IR after each pass there"
    )
    parser.add_argument(
        "--mindspore",
        choices=("1", "2"),
        help="whose defaults to use where MindSpore 1.0 and 2.x differ (default: from the script)",
    )
    parser.add_argument(
        "--no-old-spellings",
        action="store_const",
        const="1",
        help="do not restore np.int and the other spellings that libraries have dropped",
    )
    parser.add_argument(
        "--profile", action="store_const", const="1", help="report where the time went, at exit"
    )
    parser.add_argument(
        "--tf32", action="store_const", const="1", help="let cuBLAS round factors to 10 bits"
    )
    parser.add_argument(
        "--check",
        action="store_const",
        const="1",
        help="hold every pass and kernel to the reference device, and stop at the first NaN",
    )
    parser.add_argument(
        "--disable-pass", metavar="NAME", action="append", help="leave out an optimization"
    )
    parser.add_argument(
        "--explain-recompiles",
        action="store_const",
        const="1",
        help="say why, each time that a function is traced again",
    )


def apply_settings(args: argparse.Namespace) -> None:
    for option, variable in settings.VARIABLES.items():
        if value := getattr(args, option, None):
            os.environ[variable.name] = ",".join(value) if isinstance(value, list) else value
    if args.disable_pass:
        # A wrong name is refused now, and not after the script has loaded its data.
        from gradloom.compiler.pipeline import require_optional

        require_optional(settings.current().disable_pass)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradloom run [OPTION...] (SCRIPT | -m MODULE) [ARG...]\n"
    parser.usage += "       gradloom run [OPTION...] FILE.ir [--inputs X.npz] [--outputs Y.npz]"
    add_settings(parser)
    parser.add_argument(
        "-n", dest="ranks", metavar="N", type=int, default=1, help="start N ranks on this machine"
    )
    parser.add_argument("-m", dest="module", action="store_true", help="run a module as a script")
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARG...]",
        help="all that follows the script's name is the script's",
    )
    parser.set_defaults(fail=parser.error)


def main(args: argparse.Namespace) -> int:
    """Become the interpreter, so that argv, sys.path, signals and exit status are Python's own."""
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not program:
        args.fail("name a module after -m" if args.module else "name a script")
    if args.ranks < 1:
        args.fail(f"-n needs a positive number, not {args.ranks}")
    apply_settings(args)
    prepare_environment()
    python, program = [sys.executable], ["-m" if args.module else "--", *program]
    if program[1].endswith(".ir") and not args.module:
        python, program = [*python, "-P"], ["-m", "gradloom.tools.commands.run_ir", *program[1:]]
    # Python itself runs folders, archives and bytecode, and says that a script is missing.
    is_source = program[0] == "-m" or (program[1].endswith(".py") and os.path.isfile(program[1]))
    if is_source and max(args.ranks, job.current_job().size) > 1:
        python.append(faults.RUNNER)
    command = [*python, *program]
    if args.ranks > 1:
        command = _on_ranks(command, args.ranks, args.fail)
    os.execv(command[0], command)


def _on_ranks(command: list[str], ranks: int, fail: Callable[[str], NoReturn]) -> list[str]:
    from gradloom.runtime.launch import launcher

    if job.current_job().size > 1 and not job.current_job().by_hand:
        fail("-n cannot be used under mpiexec or srun, which start the ranks themselves")
    if ":" in command:
        fail("mpiexec would take the argument ':' for its own")
    try:
        return launcher.mpiexec(["-n", str(ranks), *command])
    except launcher.NoLauncherError as error:
        fail(str(error))
