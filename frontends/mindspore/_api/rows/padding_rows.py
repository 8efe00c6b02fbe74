"""Padding, as functions, primitives and layers."""

from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.shapes import padding
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks

expose(
    padding.pad,
    ops="""Pad(paddings)(input_x); mirror_pad(input_x, paddings, mode);
        MirrorPad(mode='REFLECT')(input_x, paddings)""",
    nn="Pad(paddings, mode='CONSTANT')(x)",
)


def _pad_flat_or_paired(x: Value, widths: Any, mode: padding.Mode, value: Operand = 0) -> Value:
    """Flat padding starts from the last axis. Nested pairs, as in 1.x, cover every axis."""
    flat = checks.integers(widths)
    is_listed = isinstance(widths, tuple | list)
    is_nested = len(flat) > len(widths) if is_listed else getattr(widths, "rank", 0) > 1
    return (padding.pad if is_nested else padding.pad_last_axes)(x, flat, mode, value)


def _pad_in_either_order(
    x: Value, widths: Integers, mode: padding.Mode, value: Operand = 0, are_paired: bool = True
) -> Value:
    """Unless they are paired, the widths before the axes come first, then those after."""
    half = len(widths) // 2
    if not are_paired and not len(widths) % 2:
        widths = tuple(widths[n + side] for n in range(half) for side in (0, half))
    return padding.pad_last_axes(x, widths, mode, value)


expose(_pad_flat_or_paired, ops="pad(input_x, padding, mode='constant', value=None)")
expose(padding.pad_last_axes, mint_functional="pad(input, pad, mode='constant', value=None)")
expose(
    _pad_in_either_order,
    ops="""PadV3(mode='constant', paddings_contiguous=True)(x, paddings, constant_value=None)
        -> value=constant_value, are_paired=paddings_contiguous""",
)
expose(
    padding.pad_to_length,
    ops="""padding(x, pad_dim_size=8) -> length=pad_dim_size;
        Padding(pad_dim_size=8)(x) -> length=pad_dim_size""",
)
expose(
    padding.pad_as_numpy,
    numpy="""pad(arr, pad_width, mode='constant', stat_length=None, constant_values=0,
            end_values=0, reflect_type='even', **kwargs)""",
)
expose(padding.pad_sides, nn="ZeroPad2d(padding)(x) -> axes=2, mode='constant'")
for _axes in (1, 2, 3):
    _LAYERS = f"""ConstantPad{_axes}d(padding, value)(x) -> axes={_axes}, mode='constant';
        ReflectionPad{_axes}d(padding)(x) -> axes={_axes}, mode='reflect';
        ReplicationPad{_axes}d(padding)(x) -> axes={_axes}, mode='edge'"""
    _ZEROS = f"ZeroPad{_axes}d(padding)(input) -> axes={_axes}, mode='constant'"
    expose(padding.pad_sides, nn=_LAYERS, mint_nn=f"{_LAYERS.replace('(x)', '(input)')}; {_ZEROS}")
