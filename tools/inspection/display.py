"""Numbers and names as a terminal shows them."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Control characters are spelled out, so that a name in a file cannot drive the terminal."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def in_bytes(count: int) -> str:
    return _scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"])


def in_flops(count: int) -> str:
    return _scaled(count, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _scaled(count: int, base: int, units: Sequence[str]) -> str:
    power = sum(count >= base**n for n in range(1, len(units)))
    return f"{count / base**power:.{min(power, 1)}f} {units[power]}"
