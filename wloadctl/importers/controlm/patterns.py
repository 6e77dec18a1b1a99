"""Has a job search its own output for the patterns of its ON blocks."""

import re
import shlex

from wloadctl.importers.controlm.node import Node
from wloadctl.importers.controlm.variables import Term, Variables, merged
from wloadctl.importers.draft import Conversion, Table
from wloadctl.importers.text import literal

_SCANNER = "scanned"
_SCANNER_TYPE = Table(
    {
        "command": r"""scan=$$(mktemp -d) || exit
trap 'rm -r "$scan"' EXIT
{ ( {progname}
); echo $? > "$scan/code"; } 2>&1 | tee "$scan/output"
tr '\r' '\n' < "$scan/output" > "$scan/lines" || exit
set -- {exppara}
while [ $# -gt 0 ]; do
  if grep -q -e "$2" "$scan/lines"; then echo "$1=Y" >> "$WLOADCTL_OUTPUT"; echo "Scan found: $1."; fi
  shift 2
done
read -r code < "$scan/code" && exit "$code"
"""
    },
    comment="Runs progname, and searches what it printed. exppara holds pairs of a name and a pattern for grep. "
    "Each pattern that is found gives the output NAME=Y, and a line in the log.",
)
_WILDCARDS = {"*": ".*", "?": ".", "$": "."}
_SPECIAL = r"[[*$.\\^]"  # in a pattern of grep


def found_line(label: str) -> str:
    """Returns the outcome list that matches when the pattern with this label has been found."""
    return f"[Scan found: {label}.]"


def carry_patterns(job: Node, variables: Variables, conversion: Conversion) -> None:
    if job.scans:
        job.draft.fields["exppara"] = " ".join(
            f"{label} {_for_grep(job, code, variables)}" for label, code in job.scans
        )
        job.draft.tag = _SCANNER
        conversion.tables["jobtype", _SCANNER] = _SCANNER_TYPE


def _for_grep(job: Node, code: str, variables: Variables) -> str:
    """Returns a word of a command that has grep find the lines which the code matches from end to end."""
    if "*" not in code:
        job.note(f'CODE="{code}" is taken for a whole line of the output; to find it within a line, put it between *')
    if "%%" in code:
        job.note(f'the variables of CODE="{code}" are taken to be resolved, as in a command')
    # An outer star becomes no anchor, since grep's .* would stop at a byte that is not of the locale's encoding.
    pieces: list[str | Term] = [
        "" if code.startswith("*") else "^",
        *(_wildcards(each) if isinstance(each, str) else each for each in variables.pieces(job, code.strip("*"))),
        "" if code.endswith("*") else "$",
    ]
    words = (literal(shlex.quote(each)) if isinstance(each, str) else _as_text(each) for each in merged(pieces))
    return "".join(words) or "''"


def _wildcards(text: str) -> str:
    return re.sub(r"[*?$.\[\\^]", lambda found: _WILDCARDS.get(found[0], f"\\{found[0]}"), text)


def _as_text(term: Term) -> str:
    """Returns a part of a word in which the shell escapes the value for grep."""
    return rf'''"$$(printf %s {term.reference} | sed 's/{_SPECIAL}/\\&/g')"'''
