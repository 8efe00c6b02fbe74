"""Makes the original frameworks' names import the frontends.

Every Python process under `gradloom run` loads this, so it imports little.
"""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from gradloom.frontends.common.script.restoring import restore_spellings
from gradloom.runtime.launch import faults
from gradloom.runtime.system import job

_FRONTENDS = {
    "mindspore": "gradloom.frontends.mindspore",
    "cntk": "gradloom.frontends.cntk",
    "_cntk_py": "gradloom.frontends.cntk.cntk_py",
}
_STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup")


def install() -> None:
    """Make `import mindspore` and `import cntk` load Gradloom, here and in child processes."""
    alias_imports()
    restore_spellings()
    prepare_environment()
    take_place_in_job()


def take_place_in_job() -> None:
    job.publish_rank()
    faults.watch()


def alias_imports() -> None:
    for name, frontend in _FRONTENDS.items():
        if name in sys.modules and sys.modules[name].__name__ != frontend:
            raise ImportError(f"another '{name}' is already imported; call install() before that")
    if not any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Aliases())


def prepare_environment() -> None:
    """Set the variables that make a new Python process load the aliases."""
    _put_first("PYTHONPATH", _STARTUP)
    if sys.prefix != sys.base_prefix:
        # Launchers start plain `python`, which has to be the one that Gradloom is installed in.
        _put_first("PATH", os.path.dirname(sys.executable))


def _put_first(variable: str, folder: str) -> None:
    entries = os.environ[variable].split(os.pathsep) if os.environ.get(variable) else []
    os.environ[variable] = os.pathsep.join([folder, *(e for e in entries if e != folder)])


class _Aliases:
    """An import finder and loader. An alias and its target are one module object.

    A frontend's `_MOVED` table gives the modules of the original that have no file here, each with
    the module that holds its names. Its `_absent_module` and `_original_name`, if it has them,
    give the original's other modules and names.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        if root not in _FRONTENDS:
            return None
        frontend = _FRONTENDS[root]
        moved = importlib.import_module(frontend)._MOVED.get(rest) if rest else None
        real = f"{frontend}.{moved or rest}".rstrip(".")
        try:
            found = importlib.util.find_spec(real)
        except ModuleNotFoundError:
            found = None
        if found is None:
            absent = getattr(importlib.import_module(frontend), "_absent_module", None)
            stand_in = absent and absent(rest)
            return stand_in and ModuleSpec(name, self, loader_state=stand_in)  # type: ignore[arg-type]
        return ModuleSpec(name, self, loader_state=(real, moved), is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        if isinstance(module.__spec__.loader_state, ModuleType):
            sys.modules[module.__name__] = module.__spec__.loader_state
            return
        real, moved = module.__spec__.loader_state
        target = importlib.import_module(real)
        root, _, rest = module.__name__.partition(".")
        other = getattr(sys.modules[_FRONTENDS[root]], "_original_name", None)
        if moved:
            module.__class__ = type(target)  # Scripts call some modules as functions.
            public = [name for name in vars(target) if not name.startswith("_")]
            vars(module)["__all__"] = getattr(target, "__all__", public)
            vars(module)["__getattr__"] = lambda name: (
                getattr(target, name) if not other or hasattr(target, name) else other(rest, name)
            )
        else:
            if other:
                vars(target).setdefault("__getattr__", lambda name: other(rest, name))
            # Only a package can have moved modules under it.
            vars(target).setdefault("__path__", [])
            sys.modules[module.__name__] = target
