"""Runs a rank's script as `python SCRIPT.py` or `python -m MODULE` would, and sees how it exits."""

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from gradloom.runtime.launch import faults

# `runpy.run_path` and `run_module` would put `__main__` back at the script's last line, while its
# threads and exit handlers may still pickle its classes.
if __name__ == "__main__":
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    _, option, name, *arguments = sys.argv
    sys.argv[:] = ["-m" if option == "-m" else name, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if option == "-m" else os.path.dirname(os.path.realpath(name))
    try:
        if option == "-m":
            runpy._run_module_as_main(name)  # type: ignore[attr-defined]
        else:
            path = os.path.join(os.getcwd(), name)
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec"), vars(main))
    except SystemExit as request:
        faults.note_exit(request.code)
        raise
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        faults.note_exit(1)  # The script has an excepthook of its own, or the job would have ended.
        sys.exit(1)
