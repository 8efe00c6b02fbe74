"""Saving and loading parameters."""

import io
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value, script_unpacks_result
from gradloom.frontends.common.tracing.deferred import Deferred
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.former_names import distinct_names
from gradloom.frontends.mindspore._core.parameters import Parameter, checked_for
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.train import (
    _ckpt_format,
    _ckpt_keys,
    _ckpt_lstm,
    _ckpt_safetensors,
    _resume,
)
from gradloom.frontends.mindspore.train._ckpt_slices import (
    build_searched_strategy as build_searched_strategy,
)
from gradloom.frontends.mindspore.train._ckpt_slices import (
    merge_sliced_parameter as merge_sliced_parameter,
)
from gradloom.frontends.mindspore.train._export import export as export
from gradloom.runtime.state.served import ServedState
from gradloom.runtime.system.job import current_job

if TYPE_CHECKING:
    from concurrent.futures import Future

_FORMATS: dict[str, Any] = {"ckpt": _ckpt_format, "safetensors": _ckpt_safetensors}


def _named_values(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Cell):
        source = list(source.get_parameters())
    if isinstance(source, Mapping):
        return list(source.items())
    if isinstance(source, list | tuple):
        names = iter(distinct_names([x for x in source if isinstance(x, Parameter)]))
        return [
            (next(names), x) if isinstance(x, Parameter) else (x["name"], x["data"]) for x in source
        ]
    raise bad_type(
        f"a checkpoint is made from a Cell, a list or a dict, not {type(source).__name__}"
    )


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: Any,
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
    *,
    global_step_num: int | None = None,
    remove_redundancy: bool = False,
) -> None:
    """The file is complete when this returns, with `async_save` too, and has whole parameters."""
    checks.only_default("save_checkpoint", enc_key=(enc_key, None))
    crc_check, format = _flag_and_format("crc_check", crc_check, format)
    if not isinstance(async_save, bool):
        checks.choice("async_save", async_save, ("process", "thread"))
    chosen = [pair for pair in _named_values(save_obj) if not choice_func or choice_func(pair[0])]
    if not integrated_save and any(isinstance(x, Parameter) and x._state.cut for _, x in chosen):
        notice("sharded parameters are saved whole, even with integrated_save=False")
    values: dict[str, Any] = {}
    for (name, value), key in zip(chosen, _ckpt_keys.numbered(x for x, _ in chosen), strict=True):
        if key != name:
            notice(f"several parameters are named '{name}'; one is saved as '{key}'")
        values[key] = value
    values.update(append_dict or {})
    path = Path(f"{_path(ckpt_file_name)}".removesuffix(f".{format}") + f".{format}")
    arrays = ((name, _savable(value)) for name, value in values.items())
    beside = partial(_resume.save_beside, path, save_obj)
    _FORMATS[format].write(path, arrays, beside, with_checksum=crc_check)


def _flag_and_format(name: str, flag: bool | str, format: str) -> tuple[bool, str]:
    """Gradloom's first releases took the format in that flag's position."""
    if isinstance(flag, str):
        return False, checks.choice("format", flag, _FORMATS)
    return checks.flag(name, flag), checks.choice("format", format, _FORMATS)


def _path(name: Any) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise bad_type(f"a checkpoint's name must be a path, not {name!r}")
    return Path(name)


def async_ckpt_thread_status() -> bool:
    """No file is ever still being written."""
    return False


def _savable(value: Any) -> Array | str | ServedState:
    if isinstance(value, Parameter) and isinstance(value._state, ServedState):
        return value._state
    if isinstance(value, str):
        return value
    return np.asarray(Tensor(value) if type(value) is float else value)


def _loaded(name: str, value: Array | str | Deferred) -> Parameter | str:
    if isinstance(value, str):
        return value
    return Parameter(wrap(value) if isinstance(value, Deferred) else Tensor.from_numpy(value), name)


def _prefixes(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def load_checkpoint(
    ckpt_file_name: Any,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: Any = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Any = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    """A checksum is verified whenever the file has one."""
    checks.only_default("load_checkpoint", dec_key=(dec_key, None))
    _, format = _flag_and_format("remove_redundancy", remove_redundancy, format)
    is_in_memory = format == "safetensors" and isinstance(ckpt_file_name, io.BytesIO)
    source = ckpt_file_name if is_in_memory else _path(ckpt_file_name)
    stored = _stored(source, format)
    values = {
        # A parameter takes a copy, so each original is let go at once.
        name: _loaded(name, stored.pop(name))
        for name in list(stored)
        if name.startswith(_prefixes(specify_prefix) or "")
        and not name.startswith(_prefixes(filter_prefix))
        and (not choice_func or choice_func(name))
    }
    sidecar = None if is_in_memory else _resume.Sidecar(source)
    for value in values.values():
        if sidecar and isinstance(value, Parameter):
            vars(value)["_sidecar"] = sidecar
    if net is not None:
        _load(net, values, strict_load, f"{ckpt_file_name}")
    return values


def _stored(source: Any, format: str) -> dict[str, Array | str | Deferred]:
    if format == "safetensors" or source.suffix == ".safetensors":
        return dict(_ckpt_safetensors.read(source))
    # A rank may need only its stripe of a table.
    read = _ckpt_format.read_lazily if current_job().size > 1 else _ckpt_format.read
    return dict(read(source))


def load_checkpoint_async(
    ckpt_file_name: Any,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: Any = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Any = None,
    choice_func: Callable[[str], bool] | None = None,
) -> "Future[dict[str, Any]]":
    """The future is done when this returns, so nothing can see a network that is half loaded."""
    from concurrent.futures import Future

    options = strict_load, filter_prefix, dec_key, dec_mode, specify_prefix, choice_func
    future: Future[dict[str, Any]] = Future()
    future.set_result(load_checkpoint(ckpt_file_name, net, *options))
    return future


def ckpt_to_safetensors(
    file_path: Any,
    save_path: Any = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    _convert("ckpt", "safetensors", _path(file_path), save_path, name_map, file_name_regex)


def safetensors_to_ckpt(
    file_path: Any,
    save_path: Any = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    _convert("safetensors", "ckpt", _path(file_path), save_path, name_map, file_name_regex)


def _convert(
    old: str, new: str, path: Path, target: Any, names: Mapping[str, str] | None, wanted: str | None
) -> None:
    """One file, or those in a folder and in its folders for ranks."""
    if path.is_dir():
        root, found = path, [*path.glob(f"*.{old}"), *path.glob(f"rank_*/*.{old}")]
    elif path.suffix == f".{old}":
        root, found = path.parent, [path]
    else:
        raise bad_value(f"{path} is neither a folder nor a .{old} file")
    for file in (x for x in found if re.search(wanted or "", x.name)):
        entries = [((names or {}).get(k, k), x) for k, x in _FORMATS[old].read(file).items()]
        made = (_path(target or root) / file.relative_to(root)).with_suffix(f".{new}")
        made.parent.mkdir(parents=True, exist_ok=True)
        _FORMATS[new].write(made, entries)


def _load(
    net: Cell, values: Mapping[str, Any], strict: bool, source: str
) -> tuple[list[str], list[str]]:
    """Checks every parameter before it changes any."""
    if not isinstance(net, Cell) or not isinstance(values, Mapping):
        raise bad_type("parameters are loaded into a Cell, from a dict")
    parameters = list(net.get_parameters())
    values = _ckpt_lstm.with_weights_apart(parameters, values)
    keys = _ckpt_keys.found_keys(parameters, values, strict)
    loaded = {id(x): values[keys[id(x)]] for x in parameters if id(x) in keys}
    pairs = [
        (x, checked_for(x, loaded[id(x)], strict, source)) for x in parameters if id(x) in keys
    ]
    restorers = _resume.restorers(net, loaded)
    for parameter, value in pairs:
        parameter.set_data(value)
    for restore in restorers:
        restore()
    missing = [x.name for x in parameters if id(x) not in keys]
    if missing:
        shown = ", ".join(missing)
        notice(f"{len(missing)} of {len(parameters)} parameters are not in {source}: {shown}")
    if any(re.sub(r"conv\.(batchnorm\.)?(?=\w+$)", "batchnorm.", x) in values for x in missing):
        notice(
            "conversion for quantization renames batch norms' parameters: load a float checkpoint "
            "before converting, or with load_nonquant_param_into_quant_net"
        )
    used = set(keys.values())
    return missing, [key for key in values if key not in used]


def _update_param(param: Parameter, new_param: Parameter, strict_load: bool = False) -> None:
    """Scripts that match the names themselves load one parameter at a time with this."""
    param.set_data(checked_for(param, new_param, strict_load, "the checkpoint"))


def load_param_into_net(
    net: Cell,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> Any:
    """Gives the names not loaded, as 1.0 does. In 2.x's form, also the names not used."""
    missing, unused = _load(net, parameter_dict, strict_load, "the checkpoint")
    both = script_unpacks_result() or release.is_2("the result of load_param_into_net")
    return (missing, unused) if both else missing


publish(globals(), "export", "build_searched_strategy", "merge_sliced_parameter")
