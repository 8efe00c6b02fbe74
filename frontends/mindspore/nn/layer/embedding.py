"""Tables of vectors."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import indexing, norms
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.lookups import sparse_lookup
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import operations as P
from gradloom.frontends.mindspore.parallel._strategies import sharded_lookup


@operation
def _checked_lookup(table: Value, ids: Value) -> Value:
    """Unlike in `ops.embedding`, a negative id counts from the end."""
    return ops.Gather()(table, indexing.checked_positions(ids, table.shape[0], "Embedding"))


class Embedding(Cell):
    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = mstype.float32,
        padding_idx: int | None = None,
    ) -> None:
        """`use_one_hot` only chooses a slower way to the same result."""
        super().__init__()
        self.vocab_size = checks.whole("vocab_size", vocab_size)
        self.embedding_size = checks.whole("embedding_size", embedding_size)
        self.use_one_hot, self.padding_idx = use_one_hot, padding_idx
        shape = vocab_size, embedding_size
        self.embedding_table = parameter("embedding_table", embedding_table, shape, dtype)
        self.embedding_table._is_table = True
        if padding_idx is not None:
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Tensor:
        return _checked_lookup(self.embedding_table, ids)

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}"


@operation
def _dense_lookup(table: Value, indices: Value) -> Value:
    return ops.Gather()(table, indices)


class EmbeddingLookup(Cell):
    BATCH_SLICE, FIELD_SLICE = "batch_slice", "field_slice"
    TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = "table_row_slice", "table_column_slice"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Any = None,
        max_norm: float | None = None,
        sparse: bool | None = None,
        vocab_cache_size: int = 0,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.target = checks.choice("target", target, ("CPU", "DEVICE"))
        self.sparse = self.target == "CPU" if sparse is None else checks.flag("sparse", sparse)
        if self.target == "CPU" and not self.sparse:
            raise bad_value("sparse=False needs target='DEVICE'")
        self.vocab_size = checks.whole("vocab_size", vocab_size)
        self.embedding_size = checks.whole("embedding_size", embedding_size)
        self.slice_mode = slice_mode
        self.max_norm = max_norm and checks.positive("max_norm", max_norm)
        shape = vocab_size, embedding_size
        self.embedding_table = parameter("embedding_table", param_init, shape, dtype)
        table = self.embedding_table
        table._is_table, table._sparse_gradient = True, self.sparse
        table._is_on_host = self.target == "CPU"
        # Scripts reach for these two to shard or place the work.
        self.embeddinglookup, self.gatherv2 = P.EmbeddingLookup(), P.Gather()

    def construct(self, indices: Tensor) -> Tensor:
        primitives = self.embeddinglookup, self.gatherv2
        with on_host(self.target == "CPU" or any(x._asks_for_host() for x in primitives)):
            lookup = sparse_lookup if self.sparse else _dense_lookup
            rows = sharded_lookup(self, lookup, self.embedding_table, indices)
        if self.max_norm is None:
            return rows
        return operation(norms.limit_length)(rows, self.max_norm, (-1,))


publish(globals())
