"""Settings that are checked and can be read back, and that cannot change a result."""

from collections.abc import Mapping
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value


class Advice:
    def __init__(self, owner: str, **defaults: Any) -> None:
        self._owner, self._defaults, self._values = owner, defaults, dict(defaults)

    def get(self, name: str) -> Any:
        if name not in self._values:
            raise bad_value(f"{self._owner} has no setting '{name}'")
        return self._values[name]

    def update(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if not isinstance(value, kind := type(self.get(name))):
                raise bad_type(f"'{name}' must be of type {kind.__name__}, not {value!r}")
        self._values.update(settings)

    def reset(self) -> None:
        self._values = dict(self._defaults)
