"""A checkpoint's two files: the model, and the `.ckp` file that goes with it.

Two files cannot be replaced at once, so both are first written under other names. From the moment
that the second is there they are the checkpoint, however far their renaming gets.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradloom.frontends.cntk.train.state_file import deserialized, serialized
from gradloom.frontends.common.script.location import bad_usage
from gradloom.runtime.system.files import write_atomically


def _pair(model: Path) -> tuple[Path, Path]:
    return model, model.with_name(f"{model.name}.ckp")


def _staged(model: Path) -> tuple[Path, Path]:
    return _pair(model.with_name(f".{model.name}.next"))


def _latest(model: Path) -> tuple[Path, Path]:
    next_model, next_state = _staged(model)
    if not next_state.exists():
        return _pair(model)
    return next_model if next_model.exists() else model, next_state


def _rename_staged(model: Path) -> None:
    for found, final in zip(_latest(model), _pair(model), strict=True):
        if found != final:
            found.replace(final)


def exists(model: Path) -> bool:
    return all(path.is_file() for path in _latest(model))


def write(model: Path, save_model: Callable[[str], None], state: Any) -> None:
    data, (next_model, next_state) = serialized(state), _staged(model)
    if any(path.is_dir() for path in _pair(model)):
        raise bad_usage(f"cannot write the checkpoint {model}: a folder has that name")
    try:
        model.parent.mkdir(parents=True, exist_ok=True)
        _rename_staged(model)
        save_model(str(next_model))
        write_atomically(next_state, data)
        _rename_staged(model)
    except OSError as error:
        if next_model.exists() and not next_state.exists():
            next_model.unlink()
        raise bad_usage(f"cannot write the checkpoint {model}: {error.strerror}") from None


def read(model: Path) -> tuple[Path, Any]:
    """The model's file, and the state that was saved with it."""
    model, path = _latest(model)
    try:
        return model, deserialized(path.read_bytes(), path)
    except OSError as error:
        raise bad_usage(f"cannot read the checkpoint {path}: {error.strerror}") from None
