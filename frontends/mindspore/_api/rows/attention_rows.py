"""The fused attention functions. Their quantized, paged and packed forms are refused."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import checked_lengths
from gradloom.frontends.common.arrays.networks import dot_attention
from gradloom.frontends.common.arrays.networks.dot_attention import Layout
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore.common.seed import _stream_for

_NO_LIMIT = 2**31 - 1
_Lengths = Value | Sequence[int] | None


def _whole_batch(given: Value | Sequence[Value]) -> Value:
    """Keys and values may come as a list of parts."""
    if isinstance(given, Value):
        return given
    if not isinstance(given, tuple | list) or {isinstance(x, Value) for x in given} != {True}:
        raise bad_type("attention needs its keys and values as tensors")
    return ops.Concat(0)(*given)


def _ends(name: str, lengths: _Lengths, x: Value) -> Operand:
    """Each sequence's length, shaped to broadcast to the scores."""
    if lengths is None:
        return x.shape[2]
    given = lengths if isinstance(lengths, Value) else numeric.vector(lengths)
    given = ops.broadcast(given, x.shape[:1]) if given.shape == (1,) else given
    return ops.along(checked_lengths(name, given, x.shape[0], x.shape[2]), 0, 4)


def _pattern(
    mask: Value | None, mode: int, sizes: tuple[int, int], band: tuple[int, int], lead: Operand
) -> list[Value]:
    """From mode 2 on, the mask is only a triangle for the kernel to cut its tiles from."""
    if mode not in range(5):
        raise unsupported(f"attention with sparse_mode={mode}")
    if mask is None:
        if mode > 1:
            raise bad_value(f"attention with sparse_mode={mode} needs an 'attn_mask'")
        return []
    if mode > 1:
        before, after = band if mode == 4 else (None, 0)
        return [dot_attention.outside_band(*sizes, before, after, 0 if mode == 2 else lead)]
    masks = [numeric.truth(numeric.expand(mask, 1) if mask.rank == 3 else mask)]
    is_banded = mode == 0 and min(band) < _NO_LIMIT
    return [*masks, dot_attention.outside_band(*sizes, *band)] if is_banded else masks


def _flash_attention(
    query: Value,
    key: Value | Sequence[Value],
    value: Value | Sequence[Value],
    num_heads: int = 1,
    input_layout: Layout = "BSH",
    scale_value: float = 1.0,
    attn_mask: Value | None = None,
    pse_shift: Value | None = None,
    query_lengths: _Lengths = None,
    key_lengths: _Lengths = None,
    num_key_value_heads: int = 0,
    keep_prob: float = 1.0,
    pre_tokens: int = _NO_LIMIT,
    next_tokens: int = _NO_LIMIT,
    sparse_mode: int = 0,
) -> Value:
    """softmax(scale * query @ key.T + shift) @ value for each head, without the masked keys."""
    joined = len(input_layout) == 3
    size = query.shape[-1] // (checks.whole("num_heads", num_heads) if joined else 1)
    key, value = _whole_batch(key), _whole_batch(value)
    value_size = value.shape[-1] * size // max(key.shape[-1], 1)
    query, key = (dot_attention.split_heads(x, input_layout, size) for x in (query, key))
    value = dot_attention.split_heads(value, input_layout, value_size)
    if query.shape[1] != num_heads or num_key_value_heads not in (0, key.shape[1]):
        found = f"{query.shape[1]} heads and the key {key.shape[1]}"
        raise bad_value(f"the query has {found}, which is not what the arguments say")
    sizes = query.shape[2], key.shape[2]
    ends = _ends("actual_seq_lengths", query_lengths, query), _ends("key lengths", key_lengths, key)
    lead = numeric.subtract(ends[1], ends[0])
    masks = _pattern(attn_mask, sparse_mode, sizes, (pre_tokens, next_tokens), lead)
    for axis, end in enumerate(ends, 2):
        masks += [ops.positions(sizes[axis - 2], axis, 4) >= end] if isinstance(end, Value) else []
    masks += numeric.floats(pse_shift) if pse_shift else []
    rate = 1 - checks.number("keep_prob", keep_prob, 0, 1)
    mixed, _ = dot_attention.attend(query, key, value, scale_value, masks, rate, _stream_for())
    return dot_attention.join_heads(mixed, input_layout)


def _rotary(x: Value, cos: Value, sin: Value, mode: int = 0) -> Value:
    """Mode 0 pairs the two halves of the features, and mode 1 pairs neighbours."""
    if mode not in (0, 1):
        raise bad_value(f"'mode' must be 0 or 1, not {mode}")
    return dot_attention.rotate(x, cos, sin, interleaved=mode == 1)


expose(
    _flash_attention,
    hints="inner_precise",
    ops="""flash_attention_score(query, key, value, head_num, real_shift=None, drop_mask=None,
            padding_mask=None, attn_mask=None, prefix=None, actual_seq_qlen=None,
            actual_seq_kvlen=None, keep_prob=1.0, scalar_value=1.0, pre_tokens=2147483647,
            next_tokens=2147483647, inner_precise=0, input_layout='BSH', sparse_mode=0)
            -> num_heads=head_num, pse_shift=real_shift, scale_value=scalar_value;
        prompt_flash_attention(query, key, value, attn_mask=None, actual_seq_lengths=None,
            actual_seq_lengths_kv=None, pse_shift=None, deq_scale1=None, quant_scale1=None,
            deq_scale2=None, quant_scale2=None, quant_offset2=None, num_heads=1, scale_value=1.0,
            pre_tokens=2147483647, next_tokens=0, input_layout='BSH', num_key_value_heads=0,
            sparse_mode=0, inner_precise=1)
            -> query_lengths=actual_seq_lengths, key_lengths=actual_seq_lengths_kv;
        incre_flash_attention(query, key, value, attn_mask=None, actual_seq_lengths=None,
            pse_shift=None, dequant_scale1=None, quant_scale1=None, dequant_scale2=None,
            quant_scale2=None, quant_offset2=None, antiquant_scale=None, antiquant_offset=None,
            block_table=None, num_heads=1, input_layout='BSH', scale_value=1.0,
            num_key_value_heads=0, block_size=0, inner_precise=1, kv_padding_size=None)
            -> key_lengths=actual_seq_lengths,
            attn_mask=attn_mask[:, None] if getattr(attn_mask, 'ndim', 0) == 2 else attn_mask""",
)
expose(
    _flash_attention,
    hints="inner_precise",
    ops="""fused_infer_attention_score(query, key, value, *, pse_shift=None, atten_mask=None,
        actual_seq_lengths=None, actual_seq_lengths_kv=None, dequant_scale1=None, quant_scale1=None,
        dequant_scale2=None, quant_scale2=None, quant_offset2=None, antiquant_scale=None,
        antiquant_offset=None, key_antiquant_scale=None, key_antiquant_offset=None,
        value_antiquant_scale=None, value_antiquant_offset=None, block_table=None,
        query_padding_size=None, kv_padding_size=None, key_shared_prefix=None,
        value_shared_prefix=None, actual_shared_prefix_len=None, num_heads=1, scale=1.0,
        pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', num_key_value_heads=0,
        sparse_mode=0, inner_precise=1, block_size=0, antiquant_mode=0, key_antiquant_mode=0,
        value_antiquant_mode=0, softmax_lse_flag=False)
        -> attn_mask=atten_mask, query_lengths=actual_seq_lengths, scale_value=scale,
        key_lengths=actual_seq_lengths_kv,
        result=(result, result.new_zeros((1,), dtype=float32))""",
)
expose(_rotary, ops="rotary_position_embedding(x, cos, sin, mode=0)")
expose(
    dot_attention.merge,
    hints="actual_seq_qlen",
    ops="""ring_attention_update(prev_attn_out, prev_softmax_max, prev_softmax_sum, cur_attn_out,
        cur_softmax_max, cur_softmax_sum, actual_seq_qlen=None, layout='SBH')""",
)
