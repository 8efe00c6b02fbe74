"""`gradloom run`: Python, with the frontends under the original frameworks' names."""

import argparse
import os
import sys

from gradloom.frontends.common.aliases import prepare_environment

# Spelled out, because importing the runtime for them would double the start-up time.
DEVICES = ("cpu", "reference")
VARIABLES = {
    "device": "GRADLOOM_DEVICE",
    "dump_ir": "GRADLOOM_DUMP_IR",
    "mindspore": "GRADLOOM_MINDSPORE",
    "profile": "GRADLOOM_PROFILE",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradloom run [OPTION...] (SCRIPT | -m MODULE) [ARG...]"
    parser.add_argument("--device", choices=DEVICES, help="where graphs run (default: cpu)")
    parser.add_argument(
        "--dump-ir", metavar="DIR", type=os.path.abspath, help="write the IR after each pass there"
    )
    parser.add_argument(
        "--mindspore",
        choices=("1", "2"),
        help="whose defaults to use where MindSpore 1.0 and 2.x differ (default: 1)",
    )
    parser.add_argument(
        "--profile", action="store_const", const="1", help="report where the time went, at exit"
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
    for option, variable in VARIABLES.items():
        if value := getattr(args, option):
            os.environ[variable] = value
    prepare_environment()
    os.execv(sys.executable, [sys.executable, "-m" if args.module else "--", *program])
