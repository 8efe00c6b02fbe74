"""Cells that hold other cells."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Self

from gradloom.frontends.common.script.location import bad_index, bad_type
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.former_names import rename
from gradloom.frontends.mindspore.nn.cell import Cell


class _Container(Cell):
    def _prefix(self) -> list[str]:
        """What MindSpore puts before a new member's key, in its parameters' names.

        It is what comes before the key in the name of the first parameter, so an empty container
        has none. Where the key occurs twice in that name, the next member's name decides, or
        else the last occurrence counts. Checkpoints depend on all of this.
        """
        firsts = (
            (key, parameter.name.split("."))
            for key, cell in self._cells.items()
            for parameter in islice(cell.get_parameters(), 1)
        )
        key, parts = next(firsts, ("", []))
        places = [at for at, part in enumerate(parts) if part == key]
        next_key, next_parts = next(firsts, ("", []))
        confirmed = (at for at in places if next_parts[at : at + 1] == [next_key])
        return parts[: next(confirmed, max(places, default=0))]

    def _put(self, key: str, cell: Cell, prefix: list[str]) -> None:
        self.insert_child_to_cell(key, cell)
        self._name(cell, key, _names_under(prefix, key, cell))

    def _name(self, cell: Cell, place: str, names: list[str]) -> None:
        """The cell's path, and its parameters' former names, follow its place in the network."""
        if self._auto_prefix:
            placed = self._path != type(self).__name__
            cell.update_parameters_name(f"{self._path}.{place}." if placed else f"{place}.")
            for parameter, name in zip(cell.get_parameters(), names, strict=True):
                rename(parameter, name)

    def __len__(self) -> int:
        return len(self._cells)

    def __bool__(self) -> bool:
        return True


class _Sequence(_Container):
    def _name_at(self, index: Any) -> str:
        if not -len(self) <= int(index) < len(self):
            raise bad_index(f"index {index} is out of range for {len(self)} cells")
        return list(self._cells)[int(index)]

    def _renumber(self, members: list[tuple[str, Cell]], start: int) -> None:
        """Each comes with its key so far, or "" if it is new. Names before `start` stay."""
        prefix = self._prefix()
        self._cells.clear()
        for place, (old_key, cell) in enumerate(members):
            key = old_key if old_key and not old_key.isdecimal() else str(place)
            names = [parameter.name for parameter in cell.get_parameters()]
            if not old_key:
                names = _names_under(prefix, key, cell)
            elif place >= start and key.isdecimal():
                names = [_moved(name, prefix, key) for name in names]
            self.insert_child_to_cell(key, cell)
            self._name(cell, str(place), names)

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
        self._put(self._name_at(index), cell, self._prefix())

    def __delitem__(self, index: Any) -> None:
        for key in list(self._cells)[index] if isinstance(index, slice) else [self._name_at(index)]:
            del self._cells[key]
        self._renumber(list(self._cells.items()), start=0)

    def append(self, cell: Cell) -> Self:
        return self.extend([cell])

    def extend(self, cells: Iterable[Cell]) -> Self:
        prefix = self._prefix()
        for cell in cells:
            self._put(str(len(self)), cell, prefix)
        return self

    def insert(self, index: int, cell: Cell) -> None:
        if not isinstance(cell, Cell):
            raise bad_type(f"only a Cell can be inserted, not {type(cell).__name__}")
        members = list(self._cells.items())
        members.insert(index, ("", cell))
        self._renumber(members, start=len(list(self)[:index]))

    __iadd__ = extend


def _names_under(prefix: list[str], key: str, cell: Cell) -> list[str]:
    return [".".join([*prefix, key, path]) for path, _ in cell.parameters_and_names()]


def _moved(name: str, prefix: list[str], key: str) -> str:
    return ".".join([*prefix, key, *name.split(".")[len(prefix) + 1 :]])


class SequentialCell(_Sequence):
    def __init__(self, *args: Any) -> None:
        """Takes cells, one list of them, or one dict of them by name."""
        super().__init__()
        cells = args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args
        for name, cell in cells.items() if isinstance(cells, Mapping) else enumerate(cells):
            self._put(str(name), cell, [])

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        if (cells := list(cells)) != list(self):
            prefix = self._prefix()
            self._cells.clear()
            for place, cell in enumerate(cells):
                self._put(str(place), cell, prefix)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    _is_ensemble = True
    """Under `vmap`, each member takes one slice."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)


class CellDict(_Container):
    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def update(self, cells: Any) -> None:
        for name, cell in dict(cells).items():
            self[name] = cell

    def __setitem__(self, name: str, cell: Cell) -> None:
        if not isinstance(name, str):
            raise bad_type(f"a key of a CellDict must be a string, not {name!r}")
        self._put(name, cell, self._prefix())

    def __getitem__(self, name: str) -> Cell:
        return self._cells[name]

    def __delitem__(self, name: str) -> None:
        del self._cells[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __contains__(self, key: object) -> bool:
        return key in self._cells

    def clear(self) -> None:
        self._cells.clear()

    def pop(self, key: str) -> Cell:
        return self._cells.pop(key)

    def keys(self) -> Iterable[str]:
        return self._cells.keys()

    def values(self) -> Iterable[Cell]:
        return self._cells.values()

    def items(self) -> Iterable[tuple[str, Cell]]:
        return self._cells.items()


publish(globals())
