"""`gradloom exec`: a user's own launch script, whose Python processes all find the frontends."""

import argparse
import hashlib
import os
import secrets
import shlex
import sys
import tempfile
from pathlib import Path

from gradloom.frontends.common.script.aliases import prepare_environment
from gradloom.runtime.launch.launcher import SHIMS
from gradloom.runtime.system.files import write_atomically
from gradloom.runtime.system.job import RENDEZVOUS_FOLDER
from gradloom.tools.commands.run import add_settings, apply_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradloom exec [OPTION...] COMMAND [ARG...]"
    add_settings(parser)
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="COMMAND [ARG...]")
    parser.set_defaults(fail=parser.error)


def main(args: argparse.Namespace) -> int:
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not program:
        args.fail("name a command")
    apply_settings(args)
    prepare_environment()
    os.environ[RENDEZVOUS_FOLDER] = os.path.join(
        tempfile.gettempdir(), f"gradloom-{secrets.token_hex(8)}"
    )
    os.environ[SHIMS] = str(_shims())
    os.environ["PATH"] = os.pathsep.join([os.environ[SHIMS], *os.get_exec_path()])
    try:
        os.execvp(program[0], program)
    except OSError as error:
        print(f"gradloom exec: cannot run {program[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def _shims() -> Path:
    """A folder of commands. It stays, because a script's background jobs outlive the script."""
    name = hashlib.sha256(sys.executable.encode()).hexdigest()[:12]
    folder = Path(tempfile.gettempdir()) / f"gradloom-{os.geteuid()}-{name}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        folder = Path(tempfile.mkdtemp(prefix="gradloom-"))
    python = shlex.quote(sys.executable)
    launcher = f"{python} -m gradloom.runtime.launch.launcher"
    commands = {"python": python, "python3": python, "mpirun": launcher, "mpiexec": launcher}
    for command, line in commands.items():
        script = f'#!/bin/sh\nexec {line} "$@"\n'.encode()
        write_atomically(folder / command, script, durable=False, mode=0o700)
    return folder
