"""`DatasetCache`. MindSpore's is a server's client; this one is memory of the script's process."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradloom.frontends.common.script.location import bad_type, bad_usage
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    Operation,
    may_draw,
    name_of,
)
from gradloom.runtime.data.remembered import Store
from gradloom.runtime.system import resources

_SHARE_OF_MEMORY = 0.5
"""What a cache without a size may fill."""


class CacheStatistics(NamedTuple):
    num_mem_cached: int
    num_disk_cached: int
    avg_cache_sz: int


class DatasetCache:
    """`size` is in MiB. The rest says how to reach a server, and none is needed or contacted."""

    def __init__(
        self,
        session_id: int,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.session_id = arguments.integer("session_id", session_id, 0, 2**32 - 1)
        self.size = arguments.integer("size", size, 0)
        self.spilling = arguments.flag("spilling", spilling)
        self.hostname, self.port = hostname, port
        self.num_connections, self.prefetch_size = num_connections, prefetch_size
        self._store = Store(self.size << 20 or resources.memory_limit() * _SHARE_OF_MEMORY)

    def get_stat(self) -> CacheStatistics:
        rows = len(self._store)
        return CacheStatistics(rows, 0, self._store.used // max(rows, 1))


def check_cache(cache: Any) -> None:
    """All that a source does with one: the system already keeps the files that have been read."""
    if cache is not None and not isinstance(cache, DatasetCache):
        raise bad_type(f"cache must be a DatasetCache, not {cache!r}")


def remembering(
    cache: DatasetCache, steps: Sequence[Operation], function: Callable[[Sequence[Any]], Any]
) -> Callable[[Sequence[Any]], Any]:
    check_cache(cache)
    for step in filter(may_draw, steps):
        raise bad_usage(
            f"a map with a cache cannot hold {name_of(step)}, which may be random; "
            "mark a function that is not with transforms.not_random"
        )
    return cache._store.remembering(function)
