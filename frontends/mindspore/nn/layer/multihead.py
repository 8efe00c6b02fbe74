"""The attention layer."""

import math
from typing import Any

from gradloom.frontends.common.arrays.networks import dot_attention
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.seed import _stream_for
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.nn.layer.basic import Dense
from gradloom.frontends.mindspore.ops import function as F

_split_heads = operation(dot_attention.split_heads)
_join_heads = operation(dot_attention.join_heads)
_attend = operation(dot_attention.attend)


def _dense(inputs: int, outputs: int, dtype: Any, has_bias: bool = True) -> Dense:
    """With the same initial values under every release."""
    init = Uniform(1 / math.sqrt(inputs))
    return Dense(inputs, outputs, init, init, has_bias, dtype=dtype)


def _checked_mask(name: str, mask: Any, *shapes: tuple[int, ...]) -> Tensor:
    is_tensor = isinstance(mask, Tensor)
    if not is_tensor or (mask._type.dtype.is_integer and mask.dtype is not mstype.uint8):
        given = mask._type if is_tensor else type(mask).__name__
        raise bad_type(f"'{name}' must be a tensor of booleans or floats, not {given}")
    if mask.shape not in shapes:
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise bad_value(f"'{name}' must have shape {wanted}, not {mask._type}")
    return mask  # type: ignore[no-any-return]


class MultiheadAttention(Cell):
    """A mask of floats is added to the scores. A boolean one hides a key where it is true."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.embed_dim = checks.whole("embed_dim", embed_dim)
        self.num_heads = checks.whole("num_heads", num_heads)
        self.head_dim, left_over = divmod(embed_dim, num_heads)
        if left_over:
            raise bad_value(f"'embed_dim', {embed_dim}, is no multiple of the {num_heads} heads")
        self.kdim = embed_dim if kdim is None else checks.whole("kdim", kdim)
        self.vdim = embed_dim if vdim is None else checks.whole("vdim", vdim)
        self.dropout = checks.number("dropout", dropout, 0, 1)
        self.batch_first, self.add_zero_attn, self.dtype = batch_first, add_zero_attn, dtype
        self._qkv_same_embed_dim = packs = self.kdim == self.vdim == embed_dim

        def made(is_wanted: bool, name: str, init: str, *shape: int) -> Parameter | None:
            return parameter(name, init, shape, dtype) if is_wanted else None

        uniform = "xavier_uniform"
        self.q_proj_weight = made(not packs, "q_proj_weight", uniform, embed_dim, embed_dim)
        self.k_proj_weight = made(not packs, "k_proj_weight", uniform, embed_dim, self.kdim)
        self.v_proj_weight = made(not packs, "v_proj_weight", uniform, embed_dim, self.vdim)
        self.in_proj_weight = made(packs, "in_proj_weight", uniform, 3 * embed_dim, embed_dim)
        self.in_proj_bias = made(has_bias, "in_proj_bias", "zeros", 3 * embed_dim)
        self.out_proj = _dense(embed_dim, embed_dim, dtype, has_bias)
        self.bias_k = made(add_bias_kv, "bias_k", "xavier_normal", 1, 1, embed_dim)
        self.bias_v = made(add_bias_kv, "bias_v", "xavier_normal", 1, 1, embed_dim)

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        """The output and, if they are needed, the shares of the keys."""
        self._check_inputs(query, key, value)
        is_batch = query.ndim == 3
        layout = "SBH" if is_batch and not self.batch_first else "BSH"
        projected = (x if is_batch else x[None] for x in self._projected(query, key, value))
        query, key, value = (_split_heads(x, layout, self.head_dim) for x in projected)
        masks = self._masks(attn_mask, key_padding_mask, query, key, is_batch)
        key, value = self._extended(key, self.bias_k), self._extended(value, self.bias_v)
        if added := (self.bias_k is not None) + self.add_zero_attn:
            masks = [F.cat([m, F.zeros((*m.shape[:-1], added), m.dtype)], -1) for m in masks]
        rate = self.dropout if self.training else 0
        mixed, shares = _attend(query, key, value, self.head_dim**-0.5, masks, rate, _stream_for())
        results = [self.out_proj(_join_heads(mixed, layout))]
        if need_weights:
            results.append(F.mean(shares, 1) if average_attn_weights else shares)
        return tuple(x if is_batch else x[0] for x in results)

    def _check_inputs(self, *inputs: Tensor) -> None:
        widths = {"query": self.embed_dim, "key": self.kdim, "value": self.vdim}
        for (name, width), x in zip(widths.items(), inputs, strict=True):
            if not isinstance(x, Tensor):
                raise bad_type(f"'{name}' must be a tensor, not {type(x).__name__}")
            if x.ndim not in (2, 3) or x.ndim != inputs[0].ndim or x.shape[-1] != width:
                wanted = f"the query's rank, which is 2 or 3, and {width} features"
                raise bad_value(f"'{name}' must have {wanted}, but is {x._type}")

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return F.split(F.dense(query, packed, bias), self.embed_dim, -1)
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if packed is None else F.split(packed, self.embed_dim)
        biases = [None] * 3 if bias is None else F.split(bias, self.embed_dim)
        return list(map(F.dense, (query, key, value), weights, biases))

    def _masks(
        self, attn_mask: Any, padding: Any, query: Tensor, key: Tensor, is_batch: bool
    ) -> list[Tensor]:
        """In shapes that broadcast to (batch, heads, queries, keys)."""
        (batch, heads, queries, _), keys, masks = query.shape, key.shape[2], []
        if attn_mask is not None:
            shapes = (queries, keys), (batch * heads, queries, keys)
            mask = _checked_mask("attn_mask", attn_mask, *shapes)
            masks += [mask if mask.ndim == 2 else F.reshape(mask, (batch, heads, queries, keys))]
        if padding is not None:
            shape = (batch, keys) if is_batch else (keys,)
            masks += [
                F.reshape(_checked_mask("key_padding_mask", padding, shape), (batch, 1, 1, keys))
            ]
        return masks

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """With the learned position and the one of zeros, where the layer has them."""
        shape, parts = (*x.shape[:2], 1, self.head_dim), [x]
        if learned is not None:
            parts += [F.broadcast_to(F.reshape(learned, shape[1:]), shape)]
        if self.add_zero_attn:
            parts += [F.zeros(shape, x.dtype)]
        return F.cat(parts, 2) if len(parts) > 1 else x


publish(globals())
