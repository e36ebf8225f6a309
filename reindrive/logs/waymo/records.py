"""TFRecord files. A record is a uint64 length, its checksum, the payload and its checksum, all little-endian."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import google_crc32c

from reindrive.config.errors import reading
from reindrive.logs.assembly import RESTORE

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")


def checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as TensorFlow stores it."""
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each payload, after its offset in the file."""
    with reading(path, RESTORE), path.open("rb") as file:
        size = path.stat().st_size
        for number in count():
            start = file.tell()
            if not (header := file.read(HEADER.size)):
                return
            place = f"record {number}, at byte {start:,},"
            if len(header) < HEADER.size:
                raise ValueError(f"{place} is cut short")
            length, expected = HEADER.unpack(header)
            if checksum(header[:8]) != expected:
                raise ValueError(f"{place} is damaged, or the file is not an uncompressed TFRecord")
            if file.tell() + length + FOOTER.size > size:
                raise ValueError(f"{place} is cut short")
            payload = file.read(length)
            if (checksum(payload),) != FOOTER.unpack(file.read(FOOTER.size)):
                raise ValueError(f"{place} fails its checksum")
            yield start + HEADER.size, payload
