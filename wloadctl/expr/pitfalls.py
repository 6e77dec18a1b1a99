"""Finds what a command line seems to say and /bin/sh will not do. Only what stands outside quotes is judged."""

import re
from collections.abc import Iterator

_INERT = re.compile(
    r"""\\.
      | '[^']*'?
      | "(?:\\.|[^"\\])*+"?
      | \$\(\([^()]*\)\)
      | (?<![^\s;&|(])\#[^\n]*
      | (?<!<)<<-?[ \t]*['"\\]?(?P<end>\w+).*?(?:\n\t*(?P=end)(?:\n|\Z)|\Z)
    """,
    re.DOTALL | re.VERBOSE,
)
_START = r"(?:^|[;&|(!{\n]|\b(?:if|then|elif|else|while|until|do)[ \t])[ \t]*"  # of a command

# For each of bash's forms, a pattern whose group is the form, and what to write for /bin/sh.
_BASH_FORMS = [
    (re.compile(pattern), remedy)
    for pattern, remedy in {
        r"(?<![&<>])(&>>?)": "under /bin/sh the job is green at once, and goes on unwatched; write > FILE 2>&1",
        r"(?<!\d)(>&) ?[A-Za-z./]": "write > FILE 2>&1",
        r"(\|&)": "write 2>&1 |",
        r"(<<<)": "write echo TEXT |",
        r"\s([<>]\()": "use a pipe or a file",
        _START + r"(source)[ \t]+[^\s)]": "write . ./FILE",
        _START + r"(\[\[)\s": "write [ … ]",
        _START + r"(?:\[|test) [^];&|\n]{0,200} (==) ": "write =",
        _START + r"(\(\()[^();|]{0,200}\)\)": "write [ $(( … )) -ne 0 ]",
        _START + r"(function) +\w+": "write NAME() { … }",
        _START + r"(declare|typeset|let|pushd|shopt|mapfile|readarray) +[^\s)]": "do without it",
        _START + r"set [^;&|\n]{0,50}\b(pipefail)": "test each command of the pipe apart",
        _START + r"(echo -e) ": "write printf",
        _START + r"(\w+=\()": "do without arrays",
        r"(\$\{\w+(?:/|\^|,|:\d))": "use sed, tr or cut",
        r"(?<!\S)[\w./*-]*+(\{(?:[\w.-]*+(?:,[\w.-]*+)+|\d+\.\.\d+)\})": "write the words out",
    }.items()
]
_LINE_BREAK = re.compile(r"(?<![^\s])(?P<before>\S++)[ \t]*+\n\s*+(?=(?P<after>\S+))")
_GOES_ON = re.compile(r"then|do|else|in|.*[;&|({]")
_CLOSES = re.compile(r"(?:then|do|else|elif|fi|done|esac)\b|[)}]")


def _bare(line: str) -> str:
    """Blanks out quotes, escapes, arithmetic, comments and here-documents. All else stays where it was."""
    return _INERT.sub(lambda found: (" " if found[0].startswith(("#", "\\\n")) else "%") * len(found[0]), line)


def bash_forms(line: str) -> Iterator[tuple[str, str]]:
    """Yields each form in the line that only bash understands, with what to do about it."""
    bare = _bare(line)
    for pattern, remedy in _BASH_FORMS:
        if found := pattern.search(bare):
            yield found[1], remedy


def wrapped_arguments(line: str, arguments: str) -> str | None:
    """Returns the first word that is meant as an argument, and that a line break turns into a command.

    That is a word which starts a line within `arguments`, a part of the line, or an option which starts any line.
    """
    start = line.rfind(arguments)
    for found in _LINE_BREAK.finditer(_bare(line)):
        is_argument = found["after"].startswith("-") or 0 <= start < found.end() < start + len(arguments)
        if is_argument and not _GOES_ON.fullmatch(found["before"]) and not _CLOSES.match(found["after"]):
            return line[found.start("after") : found.end("after")]
    return None
