"""Decimal numbers in text, converted a whole array at a time."""

import numpy as np

from gradloom.compiler.ir import Array

_LONGEST = 80
_TENS = 10.0 ** np.arange(_LONGEST + 2)


def read_numbers(text: Array, starts: Array, ends: Array) -> Array:
    """The float64 that each span of bytes spells, or NaN where it spells none."""
    values = _read_plain(text, starts, ends)
    others = np.flatnonzero(np.isnan(values))
    if len(others):
        starts, ends = starts[others], ends[others]
        marks = first_within(np.flatnonzero(text | 32 == ord("e")), starts, ends)
        powers = _read_plain(text, marks + 1, ends, most_points=0)
        with np.errstate(over="ignore", invalid="ignore"):
            values[others] = _read_plain(text, starts, marks) * 10.0**powers
    return values


def read_counts(text: Array, starts: Array, ends: Array) -> Array:
    """The whole number that each span spells with digits alone, or -1."""
    lengths = ends - starts
    good = (lengths > 0) & (lengths <= 18)
    values = np.zeros(len(starts), np.int64)
    for column in range(lengths[good].max(initial=0)):
        inside = column < lengths
        digits = text.take(starts + column, mode="clip") - np.uint8(ord("0"))
        good &= (digits < 10) | ~inside
        values = np.where(inside, values * 10 + digits, values)
    return np.where(good, values, -1)


def first_within(places: Array, starts: Array, ends: Array) -> Array:
    """For each span, the first of the sorted places that is in it, or else its end."""
    following = np.append(places, np.iinfo(np.intp).max)[np.searchsorted(places, starts)]
    found: Array = np.minimum(following, ends)
    return found


def _read_plain(text: Array, starts: Array, ends: Array, most_points: int = 1) -> Array:
    """Without exponents. Spans of one length go together, so that no short one pays for a long."""
    lengths = (ends - starts).clip(0, _LONGEST + 1).astype(np.uint8)
    values = np.full(len(starts), np.nan)
    for length in range(max(int(lengths.min(initial=255)), 1), int(lengths.max(initial=0)) + 1):
        chosen = np.flatnonzero(lengths == length)
        if len(chosen) and length <= _LONGEST:
            values[chosen] = _read_columns(text, starts.take(chosen), length, most_points)
    return values


def _read_columns(text: Array, starts: Array, length: int, most_points: int) -> Array:
    values = np.zeros(len(starts))
    digits, points, decimals = np.zeros((3, len(starts)), np.uint8)
    for column in range(length):
        characters = text[column:].take(starts)
        digit = characters - np.uint8(ord("0"))
        is_digit = (digit < 10).view(np.uint8)
        values *= is_digit * np.uint8(9) + np.uint8(1)
        values += digit * is_digit
        digits += is_digit
        decimals += points & 1
        points += (characters == ord(".")).view(np.uint8)
    if (digits == length).all():
        return values
    first = text.take(starts)
    negative = first == ord("-")
    signs = negative | (first == ord("+"))
    values /= _TENS.take(decimals)
    values *= 1 - 2 * negative.view(np.int8)
    values[(digits + points + signs != length) | (points > most_points) | (digits == 0)] = np.nan
    return values
