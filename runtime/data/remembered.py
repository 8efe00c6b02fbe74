"""A pure function of rows that keeps its results, so that later epochs need not work them out."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any


class Store:
    """Results of any number of functions, within one budget of bytes.

    When it is full it keeps what it has. Epochs sweep over all rows, so making room would only
    drop each result before its next use.
    """

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._results: dict[tuple[object, bytes], bytes] = {}
        self.used = 0

    def __len__(self) -> int:
        return len(self._results)

    def remembering(self, function: Callable[[Sequence[Any]], Any]) -> Callable[..., Any]:
        """Results are found by their inputs' contents, so the rows may come in any order."""

        def call(values: Sequence[Any]) -> Any:
            key = function, hashlib.blake2b(pickle.dumps(values), digest_size=16).digest()
            # Kept as bytes, since whoever gets a row may write to it.
            if (kept := self._results.get(key)) is not None:
                return pickle.loads(kept)
            result = function(values)
            self._keep(key, pickle.dumps(result))
            return result

        return call

    def _keep(self, key: tuple[object, bytes], result: bytes) -> None:
        with self._lock:
            if key not in self._results and self.used + len(result) <= self._budget:
                self._results[key] = result
                self.used += len(result)
