"""Compressed data, whose header may claim any size."""

import zipfile

from gradloom.compiler.errors import DataError

_ALWAYS_ALLOWED, _MOST_GROWTH = 256 << 20, 100


def require_plausible(what: object, packed: int, unpacked: int) -> None:
    """Refuses a bomb before any of it is unpacked. Real data grows less than tenfold."""
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * packed):
        raise DataError(
            f"{what} claims to unpack from {packed} bytes to {unpacked}: it is cut short or "
            "damaged, or else must be unpacked first"
        )


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """`ZipFile.read` would unpack all that is there, however little the header claims."""
    member = archive.getinfo(name)
    require_plausible(name, member.compress_size, member.file_size)
    with archive.open(member) as file:
        # The byte more makes it reach the end, where it verifies the checksum.
        return file.read(member.file_size + 1)
