"""Run by Python at start-up in every process under `gradloom run`.

It meets whichever interpreter a script starts, so it keeps to old syntax and the standard library.
"""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if importlib.util.find_spec("gradloom"):
        from gradloom.frontends.common.script import aliases, restoring, tracebacks

        aliases.alias_imports()
        restoring.restore_spellings()
        sys.excepthook = tracebacks.report
        aliases.take_place_in_job()

    # This file hides the installation's own sitecustomize, which must still run.
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
