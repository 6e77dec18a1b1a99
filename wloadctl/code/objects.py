"""Code as objects, each known by the SHA-256 of its bytes. This is a stored format.

A file is cut into pieces, and each piece is an object. So is each folder's listing, which is JSON: for each name its
kind, its size, and the digests of its pieces, of its own listing, or for a link its target. The digest of the top
listing names the whole. So equal files are stored once, and a changed file costs its pieces and the listings above it.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from wloadctl.errors import Refusal

PIECE = 1 << 20  # bytes

ReadObject = Callable[[str], bytes]  # by its digest


class Kind(StrEnum):
    FILE = "file"
    PROGRAM = "program"  # a file with a run bit
    LINK = "link"
    FOLDER = "folder"


class Entry(NamedTuple):
    kind: Kind
    size: int
    parts: list[str]


class Code(NamedTuple):
    """Code that has been read, and perhaps not stored yet. The bytes of a file are read again when they are wanted."""

    digest: str
    objects: Mapping[str, Callable[[], bytes]]

    def read(self, digest: str) -> bytes:
        return self.objects[digest]()


class DamagedCode(Refusal):
    """Stored code lacks an object, or has one that does not match its digest."""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encode_listing(entries: Mapping[str, Entry]) -> bytes:
    return json.dumps(entries, sort_keys=True, separators=(",", ":")).encode()


def listing(read: ReadObject, digest: str) -> dict[str, Entry]:
    return {name: Entry(Kind(kind), size, parts) for name, (kind, size, parts) in json.loads(read(digest)).items()}


def walk(read: ReadObject, digest: str, above: str = "") -> Iterator[tuple[str, Entry]]:
    """Yields each entry with its path, a folder before what is in it."""
    for name, entry in listing(read, digest).items():
        yield above + name, entry
        if entry.kind is Kind.FOLDER:
            yield from walk(read, entry.parts[0], f"{above}{name}/")
