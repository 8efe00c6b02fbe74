"""`FileReader`, which gives records in order, and `MindPage`, which gives them by category."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gradloom.frontends.common.script.location import bad_usage, unsupported
from gradloom.frontends.mindspore.mindrecord._record_arguments import file_path, int_from
from gradloom.frontends.mindspore.mindrecord.common.exceptions import (
    MRMDefineCategoryError,
    ParamTypeError,
    ParamValueError,
)
from gradloom.frontends.mindspore.mindrecord.filewriter import SUCCESS, MSRStatus
from gradloom.runtime.data.mindrecord.shard_reading import RecordFiles

Record = dict[str, Any]


def _opened(file_name: str | list[str], num_consumer: int) -> RecordFiles:
    int_from("num_consumer", num_consumer, 1)
    if file_name and isinstance(file_name, list):
        return RecordFiles([file_path(name) for name in file_name])
    return RecordFiles(file_path(file_name))


class FileReader:
    def __init__(
        self,
        file_name: str | list[str],
        num_consumer: int = 4,
        columns: list[str] | None = None,
        operator: Any = None,
    ) -> None:
        if operator:
            raise unsupported("the argument 'operator' of FileReader")
        if columns and not isinstance(columns, list):
            raise ParamTypeError(f"columns must be a list of names, not {columns!r}")
        self._files = _opened(file_name, num_consumer)
        self._fields = sorted(self._files.fields(columns), key=lambda field: field.in_blob)
        self._unread = iter(range(len(self._files)))

    def get_next(self) -> Iterator[Record]:
        """Goes on from where the last call left off."""
        return (self._files.record(index, self._fields) for index in self._unread)

    def schema(self) -> dict[str, Any]:
        return self._files.header.schema.content

    def len(self) -> int:
        return len(self._files)

    def close(self) -> None:
        self._files.close()

    finish = close


class MindPage:
    def __init__(self, file_name: str | list[str], num_consumer: int = 4) -> None:
        self._files = _opened(file_name, num_consumer)
        self._field: str | None = None
        self._members: dict[str, list[int]] = {}

    @property
    def candidate_fields(self) -> list[str]:
        return list(self._files.header.indexed)

    def get_category_fields(self) -> list[str]:
        return self.candidate_fields

    @property
    def category_field(self) -> str | None:
        return self._field

    @category_field.setter
    def category_field(self, category_field: str) -> None:
        self.set_category_field(category_field)

    def set_category_field(self, category_field: str) -> MSRStatus:
        if category_field not in self.candidate_fields:
            raise MRMDefineCategoryError(
                f"the category must be one of {self.candidate_fields}, not {category_field!r}"
            )
        fields, members = self._files.fields([category_field]), defaultdict(list)
        for index in range(len(self._files)):
            members[str(self._files.stored(index, fields)[0])].append(index)
        self._field, self._members = category_field, dict(sorted(members.items()))
        return SUCCESS

    def read_category_info(self) -> str:
        categories = [
            {"count": len(members), "id": at, "name": name}
            for at, (name, members) in enumerate(self._categories().items())
        ]
        info = {"categories": categories, "key": f"{self._field}_0"}
        return json.dumps(info, separators=(",", ":"), ensure_ascii=False)

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[Record]:
        names = list(self._categories())
        name = names[int_from("category_id", category_id, 0, len(names) - 1)]
        return self.read_at_page_by_name(name, page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[Record]:
        if category_name not in self._categories():
            raise ParamValueError(f"no record's '{self._field}' is {category_name!r}")
        start = int_from("page", page, 0) * int_from("num_row", num_row, 1)
        members = self._members[category_name]
        if start >= len(members):
            raise bad_usage(f"page {page} is past the category's {len(members)} records")
        fields = self._files.fields(None)
        return [self._files.record(index, fields) for index in members[start : start + num_row]]

    def _categories(self) -> dict[str, list[int]]:
        if self._field is None:
            raise bad_usage("a MindPage needs its category_field set first")
        return self._members
