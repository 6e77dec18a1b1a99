"""The files of a plan as bytes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from wloadctl.errors import Refusal
from wloadctl.plan.language import LANGUAGE
from wloadctl.plan.limits import MAX_BYTES, MAX_KEY_BYTES

JobTypes = Mapping[str, Mapping[str, str]]  # for each type its `command` and its attribute defaults


@dataclass(frozen=True)
class Source:
    """All that is needed to read a plan again, whatever has happened to its files."""

    path: str
    encoding: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    job_types: JobTypes = field(default_factory=dict)
    language: int = LANGUAGE
    is_sent: bool = False  # its files came with a request, so those on this host say nothing about it
    code: str | None = None  # the digest of what was in its <code> folder

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}

    @property
    def expected_on_disk(self) -> dict[str, str]:
        """The hash that each file should have on this host. It is empty if nothing is expected."""
        return dict.fromkeys(self.files, "") if self.is_sent else self.hashes

    @cached_property
    def digest(self) -> str:
        parts = [self.path, self.encoding, self.hashes, *["sent"] * self.is_sent, *filter(None, [self.code])]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def changed_files(hashes: Mapping[str, str]) -> list[str]:
    """Those that are gone, or differ from what was read."""

    def is_same(path: str) -> bool:
        try:
            return hashlib.sha256(read_file(path)).hexdigest() == hashes[path]
        except Refusal:
            return False

    return [path for path in hashes if hashes[path] and not is_same(path)]


def read_file(path: str) -> bytes:
    if len(path.encode(errors="replace")) > MAX_KEY_BYTES:
        raise Refusal(f"the path {path[:60]}… is longer than {MAX_KEY_BYTES:,} bytes; move the file")
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeEncodeError:
        raise Refusal(f"cannot read {path}: this locale has no such characters; set LANG=C.UTF-8") from None
