"""Tables of vectors."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import indexing
from gradloom.frontends.common.arrays.selection import embeddings
from gradloom.frontends.common.arrays.statistics import norms
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Normal
from gradloom.frontends.mindspore._core.lookups import sparse_lookup
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import function as F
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
        self.use_one_hot, self.dtype, self.padding_idx = use_one_hot, dtype, padding_idx
        shape = vocab_size, embedding_size
        self.embedding_table = parameter("embedding_table", embedding_table, shape, dtype)
        self.embedding_table._is_table = True
        if padding_idx is not None:
            self.embedding_table[embeddings.padding_row(padding_idx, vocab_size)] = 0

    def construct(self, ids: Tensor) -> Tensor:
        return _checked_lookup(self.embedding_table, ids)

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}"


class EmbeddingExt(Cell):
    """`mint.nn.Embedding`. The row at `padding_idx` starts as zeros, and gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if sparse:
            raise unsupported("mint.nn.Embedding with sparse=True")
        self.num_embeddings = checks.whole("num_embeddings", num_embeddings)
        self.embedding_dim = checks.whole("embedding_dim", embedding_dim)
        self.padding_idx = padding_idx and embeddings.padding_row(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        shape, self.dtype = (num_embeddings, embedding_dim), dtype or mstype.float32
        if _weight is None:
            self.weight = parameter("weight", Normal(1), shape, self.dtype, not _freeze)
            if self.padding_idx is not None:
                self.weight[self.padding_idx] = 0
        elif (given := Tensor(_weight)).shape == shape:
            self.weight = Parameter(_weight, "weight", not _freeze)
        else:
            raise bad_value(f"'_weight' is {given._type}, but needs shape {list(shape)}")
        self.weight._is_table = True

    def construct(self, input: Tensor) -> Tensor:
        settings = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(input, self.weight, *settings)

    def extend_repr(self) -> str:
        names = "num_embeddings embedding_dim padding_idx max_norm norm_type scale_grad_by_freq"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names.split())


_limited, _merged = operation(norms.limit_length), operation(embeddings.merge_fields)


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
        vocab_cache_size: Any = 0,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        if isinstance(vocab_cache_size, mstype.Type):  # Late releases have the type in its place.
            dtype = vocab_cache_size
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
        return _limited(rows, self.max_norm, (-1,))


class MultiFieldEmbeddingLookup(EmbeddingLookup):
    """Looks up weighted vectors, and merges those of each field."""

    OPERATOR_SUM, OPERATOR_MEAN, OPERATOR_MAX = "SUM", "MEAN", "MAX"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        field_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        feature_num_list: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        operator: str = "SUM",
        dtype: Any = mstype.float32,
    ) -> None:
        settings = param_init, target, slice_mode, feature_num_list, max_norm, sparse
        super().__init__(vocab_size, embedding_size, *settings, dtype=dtype)
        self.field_size = checks.whole("field_size", field_size)
        self.operator = checks.choice("operator", operator, ("SUM", "MEAN", "MAX"))

    def construct(  # type: ignore[override]
        self, input_indices: Tensor, input_values: Tensor, field_ids: Tensor
    ) -> Tensor:
        rows = super().construct(input_indices)
        return _merged(rows, input_values, field_ids, self.field_size, self.operator.lower())


publish(globals())
