"""Decimal numbers in text, converted a whole array at a time: faster than `fastnumbers` is."""

import numpy as np

from gradloom.compiler.ir import Array

_LONGEST, _MOST_DIGITS = 80, 18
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


def read_counts(text: Array, starts: Array) -> tuple[Array, Array]:
    """The whole number at each start, or -1, and where its digits end. The text ends in none."""
    values, lengths = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.uint8)
    running = np.ones(len(starts), np.uint8)
    for column in range(_MOST_DIGITS):
        digit = text[column:].take(starts, mode="clip") - np.uint8(ord("0"))
        running &= digit < 10
        if not running.any():
            break
        values *= running * np.uint8(9) + np.uint8(1)
        values += digit * running
        lengths += running
    values[lengths == 0] = -1
    return values, starts + lengths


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
