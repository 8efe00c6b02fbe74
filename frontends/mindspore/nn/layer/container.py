"""Cells that hold other cells."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from gradloom.frontends.common.script.location import bad_index
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.cell import Cell


class _Container(Cell):
    def _put(self, name: str, cell: Cell) -> None:
        self.insert_child_to_cell(name, cell)
        if self._auto_prefix:
            # Once the container has a place in a network, a new member's names start with it.
            placed = self._path != type(self).__name__
            cell.update_parameters_name(f"{self._path}.{name}." if placed else f"{name}.")

    def __len__(self) -> int:
        return len(self._cells)

    def __bool__(self) -> bool:
        return True


class _Sequence(_Container):
    def _name_at(self, index: Any) -> str:
        if not -len(self) <= int(index) < len(self):
            raise bad_index(f"index {index} is out of range for {len(self)} cells")
        return list(self._cells)[int(index)]

    def _renumber(self, cells: Iterable[Cell]) -> None:
        self._cells.clear()
        self.extend(cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(list(self._cells.values()))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self._cells[self._name_at(index)]
        # A slice is a view: its members keep the names that they have in the whole.
        part = SequentialCell() if isinstance(self, SequentialCell) else CellList()
        part._cells.update(list(self._cells.items())[index])
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._put(self._name_at(index), cell)

    def __delitem__(self, index: Any) -> None:
        names = list(self._cells)[index] if isinstance(index, slice) else [self._name_at(index)]
        self._renumber([cell for name, cell in self._cells.items() if name not in names])

    def append(self, cell: Cell) -> Self:
        self._put(str(len(self)), cell)
        return self

    def extend(self, cells: Iterable[Cell]) -> Self:
        for cell in cells:
            self.append(cell)
        return self

    def insert(self, index: int, cell: Cell) -> None:
        cells = list(self)
        cells.insert(index, cell)
        self._renumber(cells)

    __iadd__ = extend


class SequentialCell(_Sequence):
    def __init__(self, *args: Any) -> None:
        """Takes cells, one list of them, or one dict of them by name."""
        super().__init__()
        cells = args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args
        for name, cell in cells.items() if isinstance(cells, Mapping) else enumerate(cells):
            self._put(str(name), cell)

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        if (cells := list(cells)) != list(self):
            self._renumber(cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)


class CellDict(_Container):
    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def update(self, cells: Any) -> None:
        for name, cell in dict(cells).items():
            self._put(name, cell)

    __setitem__ = _Container._put

    def __getitem__(self, name: str) -> Cell:
        return self._cells[name]

    def __delitem__(self, name: str) -> None:
        del self._cells[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def pop(self, key: str) -> Cell:
        return self._cells.pop(key)

    def keys(self) -> Iterable[str]:
        return self._cells.keys()

    def values(self) -> Iterable[Cell]:
        return self._cells.values()

    def items(self) -> Iterable[tuple[str, Cell]]:
        return self._cells.items()


publish(globals())
