"""The `gradloom` command."""

import argparse
import importlib
import sys
from collections.abc import Sequence

_COMMANDS = {
    "run": "run a MindSpore script",
    "exec": "run a launch script, whose Python processes then find the frontends",
    "opt": "run passes on an IR file and print the result",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="gradloom", description="A graph compiler that runs training scripts unedited."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported: `run` starts without loading the compiler twice.
        if words[:1] == [name]:
            module = importlib.import_module(f"gradloom.tools.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        print(f"gradloom {version('gradloom')}")
        return 0
    if args.command is None:
        parser.error(f"choose a command from {', '.join(_COMMANDS)}")
    return _run(args)


def _run(args: argparse.Namespace) -> int:
    try:
        return int(args.main(args))
    except Exception as error:
        from gradloom.compiler.errors import GradloomError

        if not isinstance(error, GradloomError):
            raise
        print(f"gradloom {args.command}: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
