"""The settings for parameter servers. The ranks themselves serve, so few of them matter."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.runtime.comm import roles

_DEFAULTS: dict[str, Any] = {
    "enable_ps": False,
    "enable_ssl": False,
    "config_file_path": "",
    "scheduler_manage_port": 11202,
    "client_password": "",
    "server_password": "",
}
_given: dict[str, Any] = {}


def _require_known(name: str) -> None:
    if name not in _DEFAULTS:
        raise bad_value(f"the parameter-server context has no setting '{name}'")


def set_ps_context(**kwargs: Any) -> None:
    """With `enable_ps`, a server or scheduler process ends here, and the workers join."""
    for name in kwargs:
        _require_known(name)
    if checks.flag("enable_ssl", kwargs.get("enable_ssl", False)):
        raise unsupported("set_ps_context(enable_ssl=True)")
    if checks.flag("enable_ps", kwargs.get("enable_ps", False)):
        roles.take_role()
    _given.update(kwargs)


def get_ps_context(attr_key: str) -> Any:
    _require_known(attr_key)
    return _given.get(attr_key, _DEFAULTS[attr_key])


def reset_ps_context() -> None:
    _given.clear()
