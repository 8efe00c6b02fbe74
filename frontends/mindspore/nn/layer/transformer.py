"""The layers of a Transformer."""

import copy
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import initializer
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.basic import Dropout
from gradloom.frontends.mindspore.nn.layer.container import CellList
from gradloom.frontends.mindspore.nn.layer.multihead import MultiheadAttention, _dense
from gradloom.frontends.mindspore.nn.layer.normalization import LayerNorm
from gradloom.frontends.mindspore.ops import function as F

_Mask = Tensor | None


def _activation_function(given: Any) -> Any:
    if isinstance(given, str):
        return getattr(F, checks.choice("activation", given, ("relu", "gelu")))
    if not callable(given):
        raise bad_type(f"'activation' must be 'relu', 'gelu' or a function, not {given!r}")
    return given


class _ResidualBlocks(Cell):
    """Each block has a norm and a dropout of its own, which are numbered from 1."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        for name in self._attentions:
            layer = MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, dtype=dtype
            )
            setattr(self, name, layer)
        self.dense1 = _dense(d_model, checks.whole("dim_feedforward", dim_feedforward), dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = _dense(dim_feedforward, d_model, dtype)
        numbers = range(1, len(self._attentions) + 2)
        for number in numbers:
            setattr(
                self, f"norm{number}", LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)
            )
        for number in numbers:
            setattr(self, f"dropout{number}", Dropout(p=dropout))
        self.activation = _activation_function(activation)
        vars(self)["activation1"] = activation  # A cell must not become a child twice.
        self.d_model, self.nhead, self.dim_feedforward = d_model, nhead, dim_feedforward
        self.dropout_num, self.layernorm_eps, self.dtype = dropout, layer_norm_eps, dtype
        self.batch_first, self.norm_first = batch_first, norm_first

    def _residual(self, x: Tensor, norm: Cell, block: Callable[..., Tensor], *args: Any) -> Any:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(self, x: Tensor, attn_mask: _Mask, key_padding_mask: _Mask) -> Any:
        return self.dropout1(_attended(self.self_attn, x, x, attn_mask, key_padding_mask))

    def _feed_forward(self, x: Tensor) -> Any:
        return self.dense2(self.dropout(self.activation(self.dense1(x))))


def _attended(layer: Cell, x: Tensor, source: Tensor, mask: _Mask, padding: _Mask) -> Any:
    return layer(x, source, source, attn_mask=mask, key_padding_mask=padding, need_weights=False)[0]


class TransformerEncoderLayer(_ResidualBlocks):
    _attentions = ("self_attn",)

    def construct(
        self, src: Tensor, src_mask: _Mask = None, src_key_padding_mask: _Mask = None
    ) -> Any:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask)
        return self._residual(x, self.norm2, self._ff_block)

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout2(self._feed_forward(x))


class TransformerDecoderLayer(_ResidualBlocks):
    _attentions = ("self_attn", "multihead_attn")

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
    ) -> Any:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask)
        masks = memory_mask, memory_key_padding_mask
        x = self._residual(x, self.norm2, self._mha_block, memory, *masks)
        return self._residual(x, self.norm3, self._ff_block)

    def _mha_block(self, x: Tensor, mem: Tensor, attn_mask: _Mask, key_padding_mask: _Mask) -> Any:
        return self.dropout2(_attended(self.multihead_attn, x, mem, attn_mask, key_padding_mask))

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout3(self._feed_forward(x))


class _LayerSequence(Cell):
    """As in the original, the given layer lends only its settings: not its weights or its class."""

    def __init__(
        self, kind: type[_ResidualBlocks], model: Any, num_layers: int, norm: Cell | None
    ) -> None:
        super().__init__()
        self.num_layers = checks.whole("num_layers", num_layers, 0)
        sizes = model.d_model, model.nhead, model.dim_feedforward, model.dropout_num
        rest = model.layernorm_eps, model.batch_first, model.norm_first, model.dtype
        activations = (copy.deepcopy(model.activation1) for _ in range(num_layers))
        self.layers = CellList([kind(*sizes, activation, *rest) for activation in activations])
        self.norm = norm

    def _through_layers(self, x: Tensor, *args: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_LayerSequence):
    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(TransformerEncoderLayer, encoder_layer, num_layers, norm)

    def construct(
        self, src: Tensor, src_mask: _Mask = None, src_key_padding_mask: _Mask = None
    ) -> Any:
        return self._through_layers(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_LayerSequence):
    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(TransformerDecoderLayer, decoder_layer, num_layers, norm)

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
    ) -> Any:
        paddings = tgt_key_padding_mask, memory_key_padding_mask
        return self._through_layers(tgt, memory, tgt_mask, memory_mask, *paddings)


class Transformer(Cell):
    """It draws all of its matrices anew, those of a custom encoder or decoder too."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        sizes = d_model, nhead, dim_feedforward, dropout
        settings = *sizes, activation, layer_norm_eps, batch_first, norm_first, dtype

        def norm() -> Cell:
            return LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)

        if (encoder := custom_encoder) is None:
            encoder = TransformerEncoder(
                TransformerEncoderLayer(*settings), num_encoder_layers, norm()
            )
        if (decoder := custom_decoder) is None:
            decoder = TransformerDecoder(
                TransformerDecoderLayer(*settings), num_decoder_layers, norm()
            )
        self.encoder, self.decoder = encoder, decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for weight in self.get_parameters():
            if weight.ndim > 1:
                weight.set_data(initializer("xavier_uniform", weight.shape, weight.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: _Mask = None,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
    ) -> Any:
        batch_axis = 0 if self.batch_first else 1
        if src.ndim == tgt.ndim == 3 and src.shape[batch_axis] != tgt.shape[batch_axis]:
            raise bad_value(f"'src', {src._type}, and 'tgt', {tgt._type}, differ in batch size")
        memory = self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )


publish(globals(), "MultiheadAttention")
