"""Notes on what an entry says and the import did not take. Defaults and Control-M's own bookkeeping get none."""

import re
from collections.abc import Iterator

from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.draft import Note

_BOOKKEEPING = re.compile(
    r"(?:CREATION|CHANGE|VERSION)_\w+|CREATED_BY|AUTHOR|VERSION|IS_CURRENT_VERSION|MODIFIED|LAST_UPLOAD|JOBISN|TYPE"
    r"|REAL_(?:FOLDER_|TABLE)ID|USED_BY(?:_CODE)?|(?:FOLDER|TABLE)_DSN|PARENT_FOLDER|JOBS_IN_GROUP|PLATFORM|APPL_FORM"
    r"|APPL_VER|CM_VER|ENFORCE_VALIDATION|SITE_STANDARD_NAME|DEFINITION_ONLY|AUTOARCH|SYSDB|MAXDAYS|MAXRUNS"
    r"|REMOVEATONCE|DAYSKEEPINNOTOK|LEVEL|ONFAIL|ONOK"
)
# Where a %% variable is worked out, or is only read by people. A NAME goes by its element.
_TAKES_VARIABLES = re.compile(
    r"CMDLINE|MEMLIB|MEMNAME|INSTREAM_JCL|NODEID|RUN_AS|CODE|VALUE|(?:VARIABLE|CONTROL|(?:IN|OUT|DO)COND) NAME"
    r"|DESCRIPTION|(?:SUB_)?APPLICATION|DOCLIB|DOCMEM"
)
_OFF = re.compile(r"\s*(?:0*|N|NO|FALSE)\s*", re.IGNORECASE)
_ALERTS = "failures and late jobs alert the [notify] channels of wloadctl.toml"
_ADVICE = {
    **dict.fromkeys(("DOMAIL", "DOSHOUT", "DOREMEDY", "SHOUT"), _ALERTS),
    **dict.fromkeys(("DOVARIABLE", "CAPTURE"), "have the job write an output, and read it with output()"),
    "DOFORCEJOB": "call the other job's plan with a flow, or copy the job",
    "QUANTITATIVE": "a job has one queue, and a folder has none",
    "CONTROL": "a folder holds no lock; give its jobs an ostr",
    "TIMEZONE": "a whole plan has one timezone, which is the configuration's unless you give it another",
}


def leftovers(entry: Entry, within: str = "") -> Iterator[Note]:
    for name, value in entry.attributes.items():
        if not (_OFF.fullmatch(value) or _BOOKKEEPING.fullmatch(name)):
            yield _note(entry.line, f'{name}="{value}"{within}', name)
    for name, value in entry.taken.items():
        if "%%" in value and not _TAKES_VARIABLES.fullmatch(f"{entry.tag} NAME" if name == "NAME" else name):
            yield Note(entry.line, f'the variables of {name}="{value}"{within} are not resolved; write their values')
    for child in entry.children:
        for each in child.walk():
            yield _note(each.line, f"{each}{within}", each.tag)
    for child in entry.taken_children:
        yield from leftovers(child, f" under {child}" if child.tag == "ON" else f" of {child.tag}")


def _note(line: int, what: str, subject: str) -> Note:
    return Note(line, f"{what} is not carried" + (f": {_ADVICE[subject]}" if subject in _ADVICE else ""))
