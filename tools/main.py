"""The `gradloom` command."""

import argparse
import errno
import importlib
import os
import signal
import sys
from collections.abc import Sequence

_COMMANDS = {
    "run": "run a MindSpore or CNTK script",
    "exec": "run a launch script, whose Python processes then find the frontends",
    "opt": "run passes on an IR file and print the result",
    "inspect": "describe or compare IR files, dumps, checkpoints and CNTK models",
    "export": "write a CNTK model or an IR file as ONNX",
    "doctor": "test this machine, or list what a project uses that Gradloom lacks",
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
            module = importlib.import_module(f"gradloom.tools.commands.{name}")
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
        status = int(args.main(args))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _abandon_output()
        return 128 + signal.SIGPIPE
    except Exception as error:
        cause = _cause(error)
        if cause is None:
            raise
        print(f"gradloom {args.command}: {cause}", file=sys.stderr)
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            _abandon_output()
        return 1


def _cause(error: Exception) -> str | None:
    """None for a bug in Gradloom, which keeps its traceback."""
    from gradloom.compiler.errors import GradloomError
    from gradloom.tools.inspection.display import printable

    if isinstance(error, GradloomError):
        return "\n".join(map(printable, str(error).split("\n")))
    if isinstance(error, OSError) and error.strerror:
        return printable(f"{error.filename}: " * bool(error.filename) + error.strerror)
    return "not enough memory" if isinstance(error, MemoryError) else None


def _abandon_output() -> None:
    """Python would try again to flush it at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    sys.exit(main())
