"""Layers whose originals hold a primitive, which scripts reach for to shard or place the work."""

from typing import Any, ClassVar

from gradloom.frontends.mindspore.nn.cell import Cell


class PrimitiveHolder(Cell):
    """The primitive is made when it is first named, and does the layer's work from then on."""

    _primitive_name: ClassVar[str]

    def _make_primitive(self) -> Any:
        raise NotImplementedError

    def _held_primitive(self) -> Any:
        return vars(self).get(self._primitive_name, self._cells.get(self._primitive_name))

    def __getattr__(self, name: str) -> Any:
        if name == self._primitive_name and name not in self._cells:
            return vars(self).setdefault(name, self._make_primitive())
        return super().__getattr__(name)
