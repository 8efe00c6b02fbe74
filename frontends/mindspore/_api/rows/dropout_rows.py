"""Dropout. The layers, which know whether they are training, are written by hand."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.networks import dropping
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore.common.seed import _stream_for


def _dropout(
    x: Value,
    p: float = 0.5,
    training: bool | None = True,
    seed: int | None = None,
    spatial_rank: int = 0,
) -> Value:
    """`p` is the share that is dropped."""
    rate = checks.number("p", p, 0, 1)
    return dropping.dropout(x, rate, _stream_for(seed), spatial_rank) if training else x


def _dropout_with_mask(
    x: Value, keep_prob: float = 0.5, seed: int = 0, seed2: int = 0, spatial_rank: int = 0
) -> tuple[Value, Value]:
    """The result, and which elements were kept: for channels as booleans, and else as numbers."""
    checks.number("keep_prob", keep_prob, 0, 1)
    y, kept = dropping.dropped(x, keep_prob, _stream_for(seed, seed2), spatial_rank)
    return y, ops.broadcast(kept, x.shape) if spatial_rank else ops.cast(kept, y.dtype)


def _draw_mask(shape: Extents, keep_prob: Operand, seed: int = 0, seed2: int = 0) -> Value:
    """Booleans in that shape, for `DropoutDoMask`."""
    return numeric.less(_stream_for(seed, seed2).uniform(shape), keep_prob)


def _apply_mask(x: Value, mask: Value, keep_prob: Operand) -> Value:
    return ops.select(numeric.truth(mask), numeric.divide(x, keep_prob), 0)


expose(
    _dropout,
    ops="""dropout(input, p=0.5, training=True, seed=None);
        dropout1d(input, p=0.5, training=True) -> spatial_rank=1;
        dropout2d(input, p=0.5, training=True) -> spatial_rank=2;
        dropout3d(input, p=0.5, training=True) -> spatial_rank=3""",
    mint_functional="""dropout(input, p=0.5, training=True, inplace=False);
        dropout2d(input, p=0.5, training=True, inplace=False) -> spatial_rank=2""",
)
expose(
    _dropout_with_mask,
    ops="""Dropout(keep_prob=0.5, Seed0=0, Seed1=0)(x) -> seed=Seed0, seed2=Seed1;
        Dropout(keep_prob=0.5)(x); also: Dropout(keep_prob=0.5, seed=0, seed2=0)(x);
        also: Dropout(*, p)(x) -> keep_prob=1 - p;
        Dropout2D(keep_prob=0.5)(x) -> spatial_rank=2;
        Dropout3D(keep_prob=0.5)(x) -> spatial_rank=3""",
)
expose(
    _draw_mask,
    ops="""DropoutGenMask(Seed0=0, Seed1=0)(shape, keep_prob) -> seed=Seed0, seed2=Seed1;
        also: DropoutGenMask(seed=0, seed2=0)(shape, keep_prob)""",
)
expose(_apply_mask, ops="DropoutDoMask()(input_x, mask, keep_prob)")
