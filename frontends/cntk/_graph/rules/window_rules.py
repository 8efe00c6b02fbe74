"""Convolution and pooling over one to three axes, in terms of the IR's two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops.type_rules import replaced, require
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, unbatched
from gradloom.frontends.cntk._graph.rules.shape_rules import pad_with
from gradloom.frontends.cntk.variables import UNKNOWN
from gradloom.frontends.common.arrays.basics import numeric

MAX_POOLING, AVG_POOLING = 0, 1
Padding = bool | tuple[int, int]
"""Whether an axis is padded or, as some model files have it, by how much on each side."""


@dataclass(frozen=True)
class _Slide:
    """Along one axis, window i starts at i * stride - low. `low` may be negative."""

    size: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    low: int = 0
    outputs: int = 1

    @property
    def high(self) -> int:
        reach = (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        needed = reach - self.low - self.size
        # Enough for every size keeps it a number, and no window reads what is to spare.
        most = dims.bounds(needed)[1]
        return dims.maximum(int(most) if math.isfinite(most) else needed, 0)

    @property
    def padding(self) -> tuple[int, int]:
        return dims.maximum(self.low, 0), self.high

    @property
    def is_trivial(self) -> bool:
        return self.taps == self.stride == 1


def slide_of(
    size: int, taps: int, stride: int, pad: Padding, dilation: int = 1, ceil: bool = False
) -> _Slide:
    span = (taps - 1) * dilation + 1
    require(
        taps > 0 and min(stride, dilation) > 0, "windows, strides and dilations must be positive"
    )
    if pad is True:
        low = (span - 1) // 2 - (size - 1) % stride // 2
        return _Slide(size, taps, stride, dilation, low, -(-size // stride))
    low, high = pad or (0, 0)
    spare = low + size + high - span
    require(spare >= 0, f"a window of {span} does not fit an axis of {size}")
    return _Slide(size, taps, stride, dilation, low, (spare + ceil * (stride - 1)) // stride + 1)


def per_axis(items: Sequence[Any], rank: int) -> list[Any]:
    """The entries for the last axes. A short list's first entry repeats."""
    return [items[0]] * (rank - len(items)) + list(items)[-rank:]


def _skipping(x: Value, slides: Sequence[_Slide]) -> Value:
    """Without the cells before the first window."""
    for axis, slide in enumerate(slides, x.rank - len(slides)):
        if slide.low < 0:
            x = ops.narrow(x, axis, -slide.low, slide.size + slide.low)
    return x


def _cropped(y: Value, slides: Sequence[_Slide]) -> Value:
    for axis, slide in enumerate(slides, y.rank - len(slides)):
        if not dims.same(y.shape[axis], slide.outputs):
            y = ops.narrow(y, axis, 0, slide.outputs)
    return y


def _geometry(slides: Sequence[_Slide]) -> dict[str, Any]:
    return {
        name: tuple(getattr(s, name) for s in slides) for name in ("stride", "padding", "dilation")
    }


def _convolved(x: Value, kernel: Value, slides: Sequence[_Slide], groups: int) -> Value:
    """x is (batch, channels, *space) and the kernel (maps, channels, *taps)."""
    outputs = (x.shape[0], kernel.shape[0], *(slide.outputs for slide in slides))
    if len(slides) > 2 and slides[-1].is_trivial and slides[-2].is_trivial:
        size = slides[-1].size * slides[-2].size
        slides = [*slides[:-2], _Slide(size, outputs=size)]
    elif len(slides) > 2:
        return _by_slices(x, kernel, slides, groups)
    slides = [*[_Slide()] * (2 - len(slides)), *slides]
    x = ops.reshape(x, (*x.shape[:2], *(slide.size for slide in slides)))
    kernel = ops.reshape(kernel, (*kernel.shape[:2], *(slide.taps for slide in slides)))
    if len(slides) > 2:
        return ops.reshape(_convolved(x, kernel, slides, groups), outputs)
    y = ops.Conv(groups=groups, **_geometry(slides))(_skipping(x, slides), kernel)
    return ops.reshape(_cropped(y, slides), outputs)


def _by_slices(x: Value, kernel: Value, slides: Sequence[_Slide], groups: int) -> Value:
    """The first axis joins the batch, and its taps are summed one by one."""
    first, batch, order = slides[0], x.shape[0], [0, 2, 1, *range(3, x.rank)]
    x, parts = ops.transpose(x, order), []
    for tap in range(first.taps):
        cells = ops.Iota(first.outputs)() * first.stride + (tap * first.dilation - first.low)
        planes = ops.reshape(ops.Gather(1)(x, cells), (batch * first.outputs, *x.shape[2:]))
        weights = ops.reshape(ops.narrow(kernel, 2, tap, 1), replaced(kernel.shape, 2))
        parts.append(_convolved(planes, weights, slides[1:], groups))
    total = sum(parts[1:], parts[0])
    return ops.transpose(ops.reshape(total, (batch, first.outputs, *total.shape[1:])), order)


@rule("Convolution")
def convolution(
    _: object,
    kernel: Value,
    x: Value,
    strides: Shape,
    padding: Sequence[Padding],
    dilation: Shape,
    groups: int,
    transpose: bool,
    output_shape: Shape | None,
) -> Value:
    kernel, rank = unbatched(kernel), x.rank - 2
    require(rank >= 0 and kernel.rank in (rank + 1, rank + 2), "the kernel's rank does not suit")
    kernel = kernel if kernel.rank == rank + 2 else ops.reshape(kernel, (1, *kernel.shape))
    settings = [per_axis(items, rank) if rank else [] for items in (strides, padding, dilation)]
    axes = list(zip(x.shape[2:], kernel.shape[2:], *settings, strict=True))
    if transpose:
        return _transposed(x, kernel, axes, output_shape)
    return _convolved(x, kernel, [slide_of(*axis) for axis in axes], groups)


@rule("ConvolutionSequenceShape", axes=lambda node: node.inputs[1].dynamic_axes[:1], unread=(0, 1))
def convolved_lengths(
    context: Context,
    *_: None,
    strides: Shape,
    padding: Sequence[Padding],
    dilation: Shape,
    **rest: Any,
) -> Value:
    """Those of the sequences, after a convolution whose first axis runs along them."""
    kernel, x = context.node.inputs
    rank, lengths = len(x.shape), context.steps(1).lengths
    stride, pad, gap = (per_axis(items, rank)[0] for items in (strides, padding, dilation))
    span = 1 if pad is True else (kernel.shape[-rank] - 1) * gap + 1 - sum(pad or ())
    counts = ops.maximum(ops.FloorDiv()(lengths - span, stride) + 1, 0)
    return ops.cast(ops.along(counts, 0, 2), DType.of(x.dtype))


def _transposed(x: Value, kernel: Value, axes: Sequence[Any], output_shape: Shape | None) -> Value:
    require(len(axes) > 0, "a transposed convolution needs an axis to slide along")
    sizes = [
        (n - 1) * s + (1 if pad is True else (k - 1) * d + 1 - sum(pad or ()))
        for n, k, s, pad, d in axes
    ]
    sizes = list(output_shape[-len(axes) :]) if output_shape else sizes
    slides = [slide_of(size, *axis[1:]) for size, axis in zip(sizes, axes, strict=True)]
    fits = tuple(slide.outputs for slide in slides) == x.shape[2:]
    require(fits, f"no convolution of an image of size {tuple(sizes)} gives this operand")
    return _spread(x, kernel, slides)


def _spread(x: Value, kernel: Value, slides: Sequence[_Slide]) -> Value:
    """x is (batch, channels, *windows) and the kernel (channels, maps, *taps)."""
    if len(slides) > 2:
        return _spread_by_slices(x, kernel, slides)
    sizes = [slide.size for slide in slides]
    slides = [*[_Slide()] * (2 - len(slides)), *slides]
    x = ops.reshape(x, (*x.shape[:2], *(slide.outputs for slide in slides)))
    kernel = ops.reshape(kernel, (*kernel.shape[:2], *(slide.taps for slide in slides)))
    height, width = (slide.size + min(slide.low, 0) for slide in slides)
    y = ops.ConvGradInput(size=(height, width), **_geometry(slides))(x, kernel)
    y = ops.pad(y, [(0, 0), (0, 0), *((max(-slide.low, 0), 0) for slide in slides)])
    return ops.reshape(y, (*y.shape[:2], *sizes))


def _spread_by_slices(x: Value, kernel: Value, slides: Sequence[_Slide]) -> Value:
    """The first axis joins the batch and its taps the maps. Each plane is then added in place."""
    first, batch, (channels, maps), rest = slides[0], x.shape[0], kernel.shape[:2], range(3, x.rank)
    planes = ops.transpose(x, [2, 0, 1, *rest])
    y = _spread(
        ops.reshape(planes, (first.outputs * batch, *planes.shape[2:])),
        ops.reshape(kernel, (channels, maps * first.taps, *kernel.shape[3:])),
        slides[1:],
    )
    y = ops.reshape(y, (first.outputs, batch, maps, first.taps, *y.shape[2:]))
    starts = ops.positions(first.outputs, 0, 2) * first.stride - first.low
    cells = starts + ops.positions(first.taps, 1, 2) * first.dilation
    total = ops.ScatterAdd(first.size)(ops.transpose(y, [0, 3, 1, 2, *range(4, y.rank)]), cells)
    return ops.transpose(total, [1, 2, 0, *rest])


def _pool_slides(
    x: Value, window: Shape, strides: Shape, padding: Sequence[Padding], ceil: bool
) -> list[_Slide]:
    window = x.shape[2:] if window == UNKNOWN else window
    require(0 < len(window) < x.rank, "the window's rank does not suit")
    settings = [per_axis(items, len(window)) for items in (strides, padding)]
    axes = zip(x.shape[-len(window) :], window, *settings, strict=True)
    slides = [slide_of(size, taps, step, pad, ceil=ceil) for size, taps, step, pad in axes]
    while len(slides) > 2 and slides[0].is_trivial:
        del slides[0]
    return slides


def _as_images(x: Value, slides: Sequence[_Slide]) -> tuple[Value, list[_Slide]]:
    planes = math.prod(x.shape[1 : x.rank - len(slides)])
    slides = [*[_Slide()] * (2 - len(slides)), *slides]
    return ops.reshape(x, (x.shape[0], planes, *(slide.size for slide in slides))), slides


def _pooled(x: Value, slides: Sequence[_Slide], largest: bool) -> Value:
    """Each window's maximum or sum. Both can be taken an axis at a time."""
    shape = (*x.shape[: x.rank - len(slides)], *(slide.outputs for slide in slides))
    if len(slides) > 2:
        y = _pooled(x, slides[-2:], largest)
        size = y.shape[-1] * y.shape[-2]
        y = ops.reshape(y, (*y.shape[:-2], size))
        return ops.reshape(_pooled(y, [*slides[:-2], _Slide(size, outputs=size)], largest), shape)
    x, slides = _as_images(x, slides)
    x, padding = _skipping(x, slides), _geometry(slides)["padding"]
    if any(max(slide.padding) >= slide.taps for slide in slides):
        x, padding = (
            pad_with(x, [(0, 0), (0, 0), *padding], -math.inf if largest else 0),
            ops.NO_PADDING,
        )
    kind = ops.MaxPool if largest else ops.SumPool
    op = kind((slides[0].taps, slides[1].taps), _geometry(slides)["stride"], padding)
    return ops.reshape(_cropped(op.emit(x)[0], slides), shape)


@rule("Pooling")
def pooling(
    _: object,
    x: Value,
    kind: int,
    window: Shape,
    strides: Shape,
    padding: Sequence[Padding],
    ceil: bool,
    include_pad: Padding,
) -> Value:
    slides = _pool_slides(x, window, strides, padding, ceil)
    if any(dims.is_symbolic(slide.taps) for slide in slides) and not any(padding):
        return _pooled_whole(x, kind)
    y = _pooled(x, slides, kind == MAX_POOLING)
    if kind == MAX_POOLING:
        return y
    if include_pad or all(slide.padding == (0, 0) for slide in slides):
        return y * ops.constant(1 / math.prod(slide.taps for slide in slides), y.dtype)
    if has_symbols(tuple(slide.size for slide in slides)):
        return y * ops.cast(1 / _cells_in_windows(slides), y.dtype)
    counts = np.ones(())
    for slide in slides:
        starts = np.arange(slide.outputs) * slide.stride - slide.low
        real = np.minimum(starts + slide.taps, slide.size) - np.maximum(starts, 0)
        counts = np.multiply.outer(counts, real)
    return y * ops.constant(1 / np.maximum(counts, 1), y.dtype)


def _pooled_whole(x: Value, kind: int) -> Value:
    """A window must be a number, which a reduction's extent need not be."""
    cells = ops.reshape(x, (*x.shape[:2], count := math.prod(x.shape[2:])))
    if kind == MAX_POOLING:
        pooled = ops.ReduceMax((2,), share_ties=False)(cells)
    else:
        pooled = ops.ReduceSum((2,))(cells) / count
    return ops.reshape(pooled, (*pooled.shape, *[1] * (x.rank - 2)))


def _cells_in_windows(slides: Sequence[_Slide]) -> Value:
    """At least one, and without the padding."""
    counts = ops.constant(1, DType.I32)
    for axis, slide in enumerate(slides):
        starts = ops.positions(slide.outputs, axis, len(slides)) * slide.stride - slide.low
        counts = counts * (ops.minimum(starts + slide.taps, slide.size) - ops.maximum(starts, 0))
    return ops.cast(ops.maximum(counts, 1), DType.F64)


@rule("Unpooling")
def unpooling(
    _: Context, pooled: Value, x: Value, window: Shape, strides: Shape, padding: Sequence[Padding]
) -> Value:
    slides = _pool_slides(x, window, strides, padding, False)
    windows = tuple(slide.outputs for slide in slides)
    require(pooled.shape[1:] == (*x.shape[1 : -len(slides)], *windows), "these were not pooled so")
    if len(slides) > 2 or any(slide.low < 0 or slide.taps > slide.stride for slide in slides):
        return _unpooled_by_cells(pooled, x, slides)
    images, slides = _as_images(x, slides)
    geometry = (slides[0].taps, slides[1].taps), *map(_geometry(slides).get, ("stride", "padding"))
    taps = ops.MaxPool(*geometry).emit(images)[1]  # type: ignore[arg-type]
    unpool = ops.MaxUnpool(*geometry, size=images.shape[2:])  # type: ignore[arg-type, misc]
    return ops.reshape(unpool(ops.reshape(pooled, taps.shape), taps), x.shape)


def _window_cells(slides: Sequence[_Slide]) -> tuple[Value, Value]:
    """For each (window, tap), its cell in the flattened image, and whether that is inside it."""
    rank, cells, inside = 2 * len(slides), ops.constant(0, DType.I32), ops.constant(True)
    for axis, slide in enumerate(slides):
        starts = ops.positions(slide.outputs, axis, rank) * slide.stride - slide.low
        places = starts + ops.positions(slide.taps, len(slides) + axis, rank)
        cells, inside = cells * slide.size + places, inside & (places >= 0) & (places < slide.size)
    shape = math.prod(s.outputs for s in slides), math.prod(s.taps for s in slides)
    return ops.reshape(cells, shape), ops.reshape(inside, shape)


def _unpooled_by_cells(pooled: Value, x: Value, slides: Sequence[_Slide]) -> Value:
    """Of the windows that share a maximum the last is written, and each gets its gradient."""
    planes, size = math.prod(x.shape[: -len(slides)]), math.prod(x.shape[-len(slides) :])
    cells, inside = _window_cells(slides)
    seen = ops.Gather(1)(ops.reshape(ops.stop_gradient(x), (planes, size)), cells)
    taps = ops.position_of(ops.select(inside, seen, -math.inf), ops.ReduceMax((2,)))
    windows = ops.positions(cells.shape[0], 1, 2)
    chosen = ops.Gather()(numeric.flat(cells), windows * cells.shape[1] + taps)
    chosen, windows = (
        chosen + ops.positions(planes, 0, 2) * size,
        ops.broadcast(windows, taps.shape),
    )
    last = ops.Gather()(ops.ScatterReduce(planes * size)(windows, chosen), chosen)
    values = ops.reshape(pooled, taps.shape)
    written = ops.select(ops.equal(last, windows), values, values - ops.stop_gradient(values))
    return ops.reshape(ops.ScatterAdd(planes * size)(written, chosen), x.shape)


def _bin_cells(low: Value, high: Value, bins: int, size: int) -> tuple[Value, Value]:
    """For each box and bin, its cells along one axis, the last repeated, and whether it has any."""
    length = ops.maximum(high - low + 1, 1)
    number = ops.positions(bins, 2, 4)
    start = low + ops.FloorDiv()(number * length, bins)
    stop = low - ops.FloorDiv()(-((number + 1) * length), bins)
    start, stop = (ops.minimum(ops.maximum(edge, 0), size) for edge in (start, stop))
    # The work grows with the longest bin that is allowed for.
    longest = dims.minimum(2 * size // bins + 2, size)
    ops.Check("a box is more than twice the size of the map").emit(
        ops.reduce_all(stop - start <= longest)
    )
    return ops.minimum(start + ops.positions(longest, 3, 4), stop - 1), stop > start


@rule("ROIPooling")
def region_pooling(_: Context, maps: Value, boxes: Value, shape: Shape, scale: float) -> Value:
    """Finds each bin's first maximum, and reads only that cell, which so takes the gradient."""
    require(maps.rank == 4 and boxes.shape[1:][-1:] == (4,), "needs (C, H, W) maps and boxes of 4")
    (batch, channels, height, width), count = maps.shape, math.prod(boxes.shape[1:-1])
    corners = ops.cast(ops.Floor()(boxes * scale + 0.5), DType.I32)
    corners = ops.broadcast(
        ops.reshape(corners, (boxes.shape[0], count, 4, 1)), (batch, count, 4, 1)
    )
    x1, y1, x2, y2 = ops.split(corners, 2, [1] * 4)
    rows, has_rows = _bin_cells(y1, y2, shape[0], height)
    columns, has_columns = _bin_cells(x1, x2, shape[1], width)
    cells = ops.reshape(rows, (batch, count, shape[0], 1, rows.shape[3], 1)) * width
    cells = cells + ops.reshape(columns, (batch, count, 1, shape[1], 1, columns.shape[3]))
    cells = cells + ops.positions(batch, 0, 6) * (height * width)
    pixels = ops.reshape(ops.transpose(maps, (0, 2, 3, 1)), (batch * height * width, channels))
    found = ops.Gather()(ops.stop_gradient(pixels), cells)
    is_largest = ops.equal(found, ops.ReduceMax((4, 5)).keeping_axes(found))
    chosen = ops.ReduceMin((4, 5))(
        ops.select(is_largest, ops.reshape(cells, (*cells.shape, 1)), pixels.shape[0])
    )
    filled = ops.reshape(has_rows, (batch, count, shape[0], 1, 1)) & ops.reshape(
        has_columns, (batch, count, 1, shape[1], 1)
    )
    flat = ops.select(filled, chosen * channels + ops.positions(channels, 4, 5), -1)
    return ops.transpose(ops.Gather()(numeric.flat(pixels), flat), (0, 1, 4, 2, 3))
