"""The losses that FFmpeg's demuxers pass over in silence."""

import os
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from t2t_avsd.errors import UserError

_MIN_HOLE_SECONDS = Fraction(1, 4)
_PACKETS_IN_FLIGHT = 8  # Those begun before a hole can come out after it.
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class HoleFinder:
    """A hole skips both bytes and time, in every track. A still scene skips only time."""

    def __init__(self, container_format: str) -> None:
        # The other containers group packets into padded pages, and give only the page's place.
        self._slack = 1024 if container_format in ("matroska", "flv", "mov") else 32 * 1024
        self._read_to: int | None = None
        self._reached: Fraction | None = None
        self._packets_since_skip = _PACKETS_IN_FLIGHT

    def seconds_before(self, packet: av.Packet) -> Fraction:
        """How much is missing between the packets given so far and this one."""
        self._packets_since_skip += 1
        if packet.pos is not None:
            if self._read_to is not None and packet.pos > self._read_to + self._slack:
                self._packets_since_skip = 0
            size = packet.size + sum(each.data_size for each in packet.iter_sidedata())
            self._read_to = max(self._read_to or 0, packet.pos + size)

        stamp = packet.pts if packet.dts is None else packet.dts
        if stamp is None:
            return Fraction(0)
        start = stamp * packet.time_base
        reached = start if self._reached is None else self._reached
        self._reached = max(reached, start + (packet.duration or 0) * packet.time_base)
        is_hole = self._packets_since_skip < _PACKETS_IN_FLIGHT
        return start - reached if is_hole and start - reached > _MIN_HOLE_SECONDS else Fraction(0)


def check_structure(path: Path, container_format: str) -> None:
    """Refuses a part of a GIF or a WMV, for which FFmpeg reports only the length that is left."""
    if check := {"gif": _check_gif, "asf": _check_asf}.get(container_format):
        with path.open("rb") as file:
            check(file)


def _check_asf(file: BinaryIO) -> None:
    _, _, properties = file.read(1 << 16).partition(_ASF_FILE_PROPERTIES)
    stated_size = int.from_bytes(properties[24:32], "little")
    is_live = int.from_bytes(properties[72:76], "little") & 1  # Then the size means nothing.
    if not is_live and file.seek(0, os.SEEK_END) < stated_size:
        raise UserError("The file is cut short.")


def _check_gif(file: BinaryIO) -> None:
    """Follows the blocks to the last. Some writers leave out the trailer that should follow it."""

    def next_byte() -> int:
        if not (byte := file.read(1)):
            raise UserError("The file is cut short.")
        return byte[0]

    def skip_palette(flags: int) -> None:
        file.seek(3 << (1 + (flags & 7)) if flags & 0x80 else 0, os.SEEK_CUR)

    file.seek(10)
    flags = next_byte()
    file.seek(2, os.SEEK_CUR)
    skip_palette(flags)
    while (block := file.read(1)) in (b"!", b","):  # An extension, or an image.
        if block == b",":
            file.seek(8, os.SEEK_CUR)
            skip_palette(next_byte())
        next_byte()  # The extension's label, or the image's code size.
        while length := next_byte():
            file.seek(length, os.SEEK_CUR)
    if block != b";" and len(file.read(1024)) == 1024:
        raise UserError("The file is damaged.")
