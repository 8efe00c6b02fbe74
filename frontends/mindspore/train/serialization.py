"""Saving and loading parameters."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, script_unpacks_result
from gradloom.frontends.common.tracing.deferred import Deferred
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.former_names import distinct_names
from gradloom.frontends.mindspore._core.parameters import Parameter, checked_for
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.train import _ckpt_format, _ckpt_keys, _ckpt_lstm, _resume
from gradloom.frontends.mindspore.train._export import export as export
from gradloom.runtime.state.served import ServedState
from gradloom.runtime.system.job import current_job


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
    format: str = "ckpt",
) -> None:
    """The file is complete when this returns, with `async_save` too."""
    checks.only_default("save_checkpoint", enc_key=(enc_key, None), format=(format, "ckpt"))
    chosen = [pair for pair in _named_values(save_obj) if not choice_func or choice_func(pair[0])]
    if not integrated_save and any(isinstance(x, Parameter) and x._state.cut for _, x in chosen):
        notice("sharded parameters are saved whole, even with integrated_save=False")
    values: dict[str, Any] = {}
    for (name, value), key in zip(chosen, _ckpt_keys.numbered(x for x, _ in chosen), strict=True):
        if key != name:
            notice(f"several parameters are named '{name}'; one is saved as '{key}'")
        values[key] = value
    values.update(append_dict or {})
    path = Path(os.fspath(ckpt_file_name).removesuffix(".ckpt") + ".ckpt")
    arrays = ((name, _savable(value)) for name, value in values.items())
    _ckpt_format.write(path, arrays, partial(_resume.save_beside, path, save_obj))


def _savable(value: Any) -> Array | str | ServedState:
    if isinstance(value, Parameter) and isinstance(value._state, ServedState):
        return value._state
    return value if isinstance(value, str) else np.asarray(value)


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
    format: str = "ckpt",
) -> dict[str, Any]:
    """A checksum is verified whenever the file has one."""
    checks.only_default("load_checkpoint", dec_key=(dec_key, None), format=(format, "ckpt"))
    if not isinstance(ckpt_file_name, str | os.PathLike):
        raise bad_type(f"a checkpoint's name must be a path, not {ckpt_file_name!r}")
    # A rank may need only its stripe of a table.
    read = _ckpt_format.read_lazily if current_job().size > 1 else _ckpt_format.read
    stored = dict(read(Path(ckpt_file_name)))
    values = {
        # A parameter takes a copy, so each original is let go at once.
        name: _loaded(name, stored.pop(name))
        for name in list(stored)
        if name.startswith(_prefixes(specify_prefix) or "")
        and not name.startswith(_prefixes(filter_prefix))
        and (not choice_func or choice_func(name))
    }
    sidecar = _resume.Sidecar(Path(ckpt_file_name))
    for value in values.values():
        if isinstance(value, Parameter):
            vars(value)["_sidecar"] = sidecar
    if net is not None:
        _load(net, values, strict_load, f"{ckpt_file_name}")
    return values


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


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Any], strict_load: bool = False
) -> Any:
    """Gives the names not loaded, as 1.0 does. In 2.x's form, also the names not used."""
    missing, unused = _load(net, parameter_dict, strict_load, "the checkpoint")
    both = script_unpacks_result() or release.is_2("the result of load_param_into_net")
    return (missing, unused) if both else missing


publish(globals(), "export")
