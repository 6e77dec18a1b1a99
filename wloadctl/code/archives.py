"""Code as a tar archive in gzip. So it goes from a command to a daemon, and from there to the hosts of its jobs."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Iterable
from typing import IO

from wloadctl.code.gathering import MAX_BYTES, MAX_DEPTH, MAX_FILES, Found, kind_of_file, too_much
from wloadctl.code.objects import PIECE, Kind, ReadObject, walk
from wloadctl.errors import Refusal
from wloadctl.wording import one_line

_MOST_UNPACKED = 2 * MAX_BYTES  # with the headers
_LONGEST_NAME = 255  # bytes, on Linux


def write_archive(read: ReadObject, digest: str, output: IO[bytes]) -> None:
    """Writes the same bytes for the same code, and holds one piece in memory at a time."""
    with gzip.GzipFile("", "wb", 1, output, mtime=0) as archive:
        for path, entry in walk(read, digest):
            member = tarfile.TarInfo(path)
            member.size, member.mode = entry.size, 0o644 if entry.kind is Kind.FILE else 0o755
            pieces: Iterable[bytes] = ()
            if entry.kind is Kind.FOLDER:
                member.type = tarfile.DIRTYPE
            elif entry.kind is Kind.LINK:
                member.type, member.linkname = tarfile.SYMTYPE, entry.parts[0]
            else:
                pieces = map(read, entry.parts)
            archive.write(member.tobuf())
            archive.writelines(pieces)
            archive.write(bytes(-entry.size % tarfile.BLOCKSIZE))
        archive.write(bytes(2 * tarfile.BLOCKSIZE))


class SentFolder:
    """An archive that came with a request. It is read in memory, and nothing of it is written to a disk."""

    def __init__(self, archive: bytes) -> None:
        self._inside: dict[str, dict[str, Found]] = {"": {}}
        self._files: dict[str, tarfile.TarInfo] = {}
        try:
            self._content = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(_MOST_UNPACKED + 1)
            if len(self._content) > _MOST_UNPACKED:
                raise too_much(f"{MAX_BYTES >> 20} MiB")
            with tarfile.open(fileobj=io.BytesIO(self._content), mode="r:") as members:
                for count, member in enumerate(members):
                    if max(count, len(self._inside)) > 2 * MAX_FILES:
                        raise too_much(f"{MAX_FILES:,} files")
                    self._add(member)
                if self._content[members.offset :].strip(b"\0"):  # tarfile takes a damaged header for the end
                    raise tarfile.ReadError("a header is damaged")
        except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
            raise Refusal(f"what was sent is no whole archive ({error}); make it with `tar -cz -C FOLDER .`") from None

    def found_in(self, folder: str) -> Iterable[Found]:
        return self._inside.get(folder, {}).values()

    def read(self, path: str, offset: int) -> bytes:
        if not (member := self._files.get(path)):
            raise Refusal(f"{one_line(path)} was not sent as a file; put its content in its place")
        start = member.offset_data + offset
        return self._content[start : start + min(PIECE, member.size - offset)]

    def _add(self, member: tarfile.TarInfo) -> None:
        names = [name for name in member.name.split("/") if name not in ("", ".")]
        if not names and member.isdir():
            return
        is_unfit = "\0" in member.name + member.linkname or any(len(os.fsencode(it)) > _LONGEST_NAME for it in names)
        if not names or member.name.startswith("/") or ".." in names or is_unfit:
            raise Refusal(f"the archive has {one_line(member.name[:300])}, which is no path in its folder; remove it")
        if len(names) > MAX_DEPTH + 1:
            raise too_much(f"{MAX_DEPTH} levels of folders")
        for depth in range(1, len(names)):
            self._enter(Found("/".join(names[:depth]), Kind.FOLDER))
        path = "/".join(names)
        if member.islnk():
            member = self._files.get(os.path.normpath(member.linkname), member)
        if member.isreg() and not member.issparse():
            self._files[path] = member
            self._enter(Found(path, kind_of_file(member.mode), member.size))
        elif member.issym() and member.linkname:
            self._enter(Found(path, Kind.LINK, target=member.linkname))
        else:
            self._enter(Found(path, Kind.FOLDER if member.isdir() else None))

    def _enter(self, found: Found) -> None:
        inside = self._inside.setdefault(found.path[: found.path.rfind("/") + 1], {})
        if found.path in inside and not found.kind is inside[found.path].kind is Kind.FOLDER:
            raise Refusal(f"the archive has {one_line(found.path)} twice; keep one")
        inside[found.path] = found
