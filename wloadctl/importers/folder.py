"""Puts a conversion into a folder, and reports on it."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from wloadctl.errors import Refusal
from wloadctl.importers.draft import Conversion, Note
from wloadctl.importers.rendering import as_toml, as_xml, comment, read_back
from wloadctl.plan.problems import PlanError

_CONFIGURATION = "wloadctl.toml"


class NoteJson(TypedDict):
    line: int
    text: str


class Report(TypedDict):
    folder: str
    plans: list[str]
    files: list[str]
    notes: list[NoteJson]
    next: list[str]  # the steps of the cut-over


def write(conversion: Conversion, source: str, folder: str, force: bool) -> Report:
    """Writes the plans and their configuration. Without `force`, it writes nothing if any of them is there."""
    heading = comment(f"Imported by wloadctl from {os.path.basename(source)}.") + "\n"
    files = {f"{plan.name}.xml": heading + as_xml(plan) for plan in conversion.plans}
    if conversion.tables:
        files[_CONFIGURATION] = as_toml(conversion.tables)
    out = Path(folder)
    try:
        _refuse_to_overwrite(out, list(files), source, force)
        notes = conversion.all_notes() + _unloadable(conversion, out) + _left_over(out, files, heading)
        _write_all(out, files)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename or out}: {error.strerror}; give another --out") from None
    except UnicodeEncodeError:
        raise Refusal(f"cannot write in {out}: this locale lacks a name's characters; set LANG=C.UTF-8") from None
    return Report(
        folder=folder,
        plans=[plan.name for plan in conversion.plans],
        files=list(files),
        notes=[NoteJson(line=line, text=text) for line, text in notes],
        next=conversion.first_steps + _cut_over(out, bool(conversion.tables)),
    )


def _refuse_to_overwrite(out: Path, names: list[str], source: str, force: bool) -> None:
    taken = [out / name for name in names if os.path.lexists(out / name)]
    if any(os.path.realpath(path) == os.path.realpath(source) for path in taken):
        raise Refusal(f"{source} would be overwritten by its own import; give another --out")
    if taken and not force:
        others = f", and so do {len(taken) - 1} more of the files" if len(taken) > 1 else ""
        raise Refusal(f"{taken[0]} exists{others}. Nothing was written; give another --out, or --force to overwrite")


def _write_all(out: Path, files: dict[str, str]) -> None:
    """Writes all files under other names first, so that a full disk leaves an earlier import whole."""
    out.mkdir(parents=True, exist_ok=True)
    temporary = {name: out / f".{name}.{os.getpid()}" for name in files}
    try:
        for name, text in files.items():
            temporary[name].write_text(text, encoding="utf-8")
        for name, path in temporary.items():
            path.replace(out / name)
    finally:
        for path in temporary.values():
            with suppress(OSError):
                path.unlink()


def _unloadable(conversion: Conversion, out: Path) -> list[Note]:
    """Reads each plan back, so that one which `load` would refuse is known now."""
    notes, job_types = [], conversion.job_types
    for plan in conversion.plans:
        try:
            read_back(plan, job_types, str(out / f"{plan.name}.xml"))
        except PlanError as problem:
            notes.append(Note(1, f"{plan.name}: this plan must be mended before it loads: {problem}"))
    return notes


def _left_over(out: Path, files: dict[str, str], heading: str) -> list[Note]:
    """Finds the plans of an earlier import of this file. One that has since been renamed would run twice."""
    notes, start = [], heading.encode()
    for path in sorted(out.glob("*.xml")):
        if path.name not in files and path.is_file():
            with path.open("rb") as file:
                if file.read(len(start)) == start:
                    notes.append(Note(1, f"{path} is left from an earlier import; delete it, or it is loaded too"))
    return notes


def _cut_over(out: Path, has_configuration: bool) -> list[str]:
    folder = shlex.quote(str(out))
    steps = [f"Review {out / _CONFIGURATION}, and add it to your configuration."] if has_configuration else []
    return [
        *steps,
        f"Load {folder} into a trial home, and compare `wloadctl forecast` there with the old schedule.",
        f"Run `wloadctl load {folder} --disabled`, and `wloadctl enable` each plan as you turn its old job off.",
    ]
