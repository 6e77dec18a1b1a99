"""Finds the commands in a line whose failure the shell would not let the job's exit code show.

It does not look into scripts, quoted commands, here-documents, a `case` or the test of an `if`. It takes `set -e` at
its word, although that lets a failure before `&&` go by.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from wloadctl.wording import clipped

_MOST_NESTED = 20
_QUOTED = r"""(?P<open>\$\((?!\())|`(?P<ticked>[^`]*)`?|(?P<quote>")|\\.|\$\(\(.*?(?:\)\)|\Z)|\$\{[^}]*\}?"""
_IN_QUOTES = re.compile(_QUOTED + r"""|[^"\\$`]+|.""", re.DOTALL)
_OUTSIDE_QUOTES = re.compile(
    r"""(?P<blank>[ \t]+|\\\n|(?<![^\s;&|(])\#[^\n]*)|<<<|[<>][&|]|&>"""
    r"""|\w+=\([^()]*\)|\(\([^()]*\)\)|\[\[ [^\n]{0,500}? \]\]"""
    r"""|<<-?[ \t]*['"\\]?(?P<document>\w+)|(?P<operator>&&|\|\||\|&?|;;|[;&\n()])|'[^']*'?|"""
    + _QUOTED
    + r"|[\w./=-]+|.",
    re.DOTALL,
)
_SHELL = re.compile(r"(?:\S*env +)?(?:\S*/)?(?:ba|da|k|z|a)?sh\b(?P<options>.*)|")
_ERREXIT = re.compile(r"(?<!\S)([-+])(?:[A-Za-z]*e|[A-Za-z]*o +errexit)")
_PIPEFAIL = re.compile(r"-\w*o +pipefail|PIPESTATUS")
# With a trap or a function, the lines do not simply run one after another.
_UNJUDGED_ORDER = re.compile(r"^(?>.*?\btrap ).*\bERR\b|\w *\(\) *[{(\n]", re.MULTILINE)
_SUM = re.compile(r"\w+[-+]\d+")  # is no program, and has a note of its own
_NO_PROGRAM = re.compile(r"\w+=|[\d&]*[<>]|(?:env|exec)\Z")
_BEFORE_A_FILE = re.compile(r"[\d&]*[<>]+")
_TESTS, _CLOSERS = {"if", "elif", "while", "until"}, {"fi", "}", ")"}
_OPENERS = {"then", "else", "do", "{", "!", "time"}
_CANNOT_FAIL = frozenset(
    """
    : true false echo printf yes seq date sleep pwd hostname whoami id uname nproc basename dirname mktemp printenv
    export local readonly declare typeset unset set shopt shift trap umask ulimit exit return break continue for
    """.split()  # noqa: SIM905
)
_FILTERS = frozenset("cat tee sort uniq head tail cut tr wc paste grep sed awk gzip bzip2 xz zstd base64".split())  # noqa: SIM905


class _Token(NamedTuple):
    text: str
    is_operator: bool = False
    substitutions: Sequence[list["_Token"]] = ()


class _Statement(NamedTuple):
    """Pipelines that are joined by `&&` and `||`."""

    keyword: str  # the first that it begins with
    pipelines: list[list[list[_Token]]]  # the words of each stage of each
    is_handled: bool  # its exit code is tested, or has an `||`
    is_in_background: bool

    @property
    def words(self) -> list[str]:
        return [word.text for stages in self.pipelines for stage in stages for word in stage]


def hidden_failures(line: str, shell: str) -> list[str]:
    """Says of each way in which a command line hides a failure what to write instead. `shell` may be empty."""
    known = _SHELL.fullmatch(shell)
    if not known or not re.search(r"[|;&\n`]|\$\(", line):
        return []
    options = known["options"] or ""
    errexit = "-" in _ERREXIT.findall(options) or bool(_UNJUDGED_ORDER.search(line))
    first_of_each: dict[str, str] = {}
    for note, advice in _judge(_scan(line, 0, 0)[0], errexit, bool(_PIPEFAIL.search(f"{options}\n{line}"))):
        first_of_each.setdefault(advice, f"{note}; {advice}")
    return list(first_of_each.values())


def _judge(tokens: list[_Token], errexit: bool, pipefail: bool) -> Iterator[tuple[str, str]]:
    statements, before = list(_statements(tokens)), None
    has_bare_wait = any(each.words == ["wait"] for each in statements)
    for statement, is_followed in zip(statements, _followed(statements), strict=True):
        words, program = statement.words, _fallible(statement)
        if words[0] == "set" and (signs := _ERREXIT.findall(" ".join(words))):
            errexit = signs[-1] == "-"
        if program and statement.is_in_background and has_bare_wait:
            yield f"wait returns 0 even when {program} fails", "make them jobs of a <parallel>, or wait for each pid"
        elif program and statement.is_in_background and statement is statements[-1]:
            yield f"with a last &, the job passes before {program} ends or fails", "remove the &"
        elif program and not statement.is_in_background and not errexit and is_followed:
            yield (
                f"the shell goes on when {program} fails, and the job gets the exit code of its last command",
                "begin the command with set -e, or join its parts with &&",
            )
        is_excused = statement.keyword in _TESTS or (statement.is_handled and words[-1] in ("true", ":"))
        if not is_excused:
            group_ends_with = before if words[0] in {*_CLOSERS, "done"} else None
            for stages in statement.pipelines:
                yield from _judge_pipeline(stages, group_ends_with, errexit, pipefail)
        before = program


def _judge_pipeline(
    stages: list[list[_Token]], group_ends_with: str | None, errexit: bool, pipefail: bool
) -> Iterator[tuple[str, str]]:
    if len(stages) > 1 and not pipefail and (hidden := _first_fallible(stages[:-1]) or group_ends_with):
        yield (
            f"a pipe has the exit code of its last command, so the job passes when {hidden} fails",
            "add <shell>bash -o pipefail</shell>",
        )
    for stage in stages:
        yield from _judge_substitutions(stage, errexit, pipefail)


def _judge_substitutions(words: list[_Token], errexit: bool, pipefail: bool) -> Iterator[tuple[str, str]]:
    has_program = _program(words)
    for inner in (each for word in words for each in word.substitutions):
        if has_program and (program := _fallible_within(inner)) and not _SUM.fullmatch(program):
            yield (
                f"a $(…) in an argument loses its exit code, so the job passes when {program} fails",
                'assign it first, as in: rows=$(./load.sh) && echo "rows=$rows"',
            )
        yield from _judge(inner, errexit, pipefail)


def _followed(statements: Sequence[_Statement]) -> list[bool]:
    """Says of each statement whether another command may run after it and pass, without a test of its exit code."""
    answers, is_followed = [], False
    after_ifs: list[bool] = []  # the answer for the `fi` of each `if` around the statement
    for statement in reversed(statements):
        answers.append(is_followed)
        keyword, words = statement.keyword, statement.words
        if keyword == "fi":
            after_ifs.append(is_followed)
        elif keyword == "if" and after_ifs:
            after_ifs.pop()
        if keyword in ("else", "elif"):  # the branch before it goes on after the `fi`
            is_followed = bool(after_ifs) and after_ifs[-1]
        elif keyword not in _CLOSERS:
            is_tested = words[0] not in ("echo", "printf") and any("$?" in word for word in words)
            cannot_pass = words[0] == "false" or (words[0] == "exit" and words[1:] != ["0"])
            is_followed = keyword not in ("do", "then") and not is_tested and not cannot_pass
        elif statement.is_handled or len(statement.pipelines) > 1:
            is_followed = False
    return answers[::-1]


def _program(words: Sequence[_Token]) -> str | None:
    for before, word in pairwise(["", *(each.text for each in words)]):
        if not _NO_PROGRAM.match(word) and not _BEFORE_A_FILE.fullmatch(before):
            return word
    return None


def _fallible(statement: _Statement) -> str | None:
    """Names a command of the statement that may fail. A test before `&&` is meant to."""
    if statement.is_handled:
        return None
    for stages in statement.pipelines:
        program = _first_fallible(stages)
        if program and not (re.match(r"\[|\(\(|test\Z", program) and len(statement.pipelines) > 1):
            return program
    return None


def _fallible_within(tokens: list[_Token]) -> str | None:
    return next(filter(None, map(_fallible, _statements(tokens))), None)


def _first_fallible(stages: Sequence[list[_Token]]) -> str | None:
    for index, words in enumerate(stages):
        program = _program(words)
        if program is None:  # assignments have the exit code of their substitutions
            program = next(filter(None, (_fallible_within(it) for word in words for it in word.substitutions)), None)
        elif program in _CLOSERS or program == "done":
            program = None  # what is inside is judged by itself
        elif (
            (name := program.rpartition("/")[2]) in _CANNOT_FAIL
            or (name == "rm" and _has(words, r"-\w*f"))
            or (name in _FILTERS and (index or _has(words, "<<")))
        ):
            program = None
        if program:
            return clipped(program)
    return None


def _has(words: Sequence[_Token], start: str) -> bool:
    return any(re.match(start, word.text) for word in words)


def _statements(tokens: Sequence[_Token]) -> Iterator[_Statement]:
    """Splits tokens at `;`, `&` and line ends. A `case` is left unjudged."""
    keyword, is_handled, in_case = "", False, False
    pipelines: list[list[list[_Token]]] = [[[]]]
    for token in (*tokens, _Token(";", True)):
        words, text = pipelines[-1][-1], token.text
        if in_case or (text == "case" and not words):
            in_case = text != "esac"
        elif not token.is_operator and not words and len(pipelines[-1]) == 1 and text in _OPENERS | _TESTS:
            keyword, is_handled = keyword or text, is_handled or text == "!" or text in _TESTS
        elif not token.is_operator:
            keyword = keyword or (text if not words and text in _CLOSERS else "")
            words.append(token)
        elif text in ("&&", "||"):
            is_handled |= text == "||"
            pipelines.append([[]])
        elif text.startswith("|"):
            pipelines[-1].append([])
        elif text != "(" and (words or text != "\n"):
            if words:
                yield _Statement(keyword, pipelines, is_handled, text == "&")
            is_closer = text == ")"
            keyword, is_handled, pipelines = ")" * is_closer, False, [[[_Token(")")] * is_closer]]


def _scan(line: str, at: int, depth: int) -> tuple[list[_Token], int]:
    """Splits a line into words and operators. At a depth, it stops after the `)` that ends the substitution."""
    tokens: list[_Token] = []
    substitutions: list[list[_Token]] = []
    start, is_quoted, parentheses, document = at, False, 0, None
    while found := (_IN_QUOTES if is_quoted else _OUTSIDE_QUOTES).match(line, at):
        kind, at = found.lastgroup, found.end()
        if kind == "quote":
            is_quoted = not is_quoted
        elif kind == "document":
            document = found["document"]
        elif kind in ("open", "ticked") and depth < _MOST_NESTED:
            inner, end = _scan(line, at, depth + 1) if kind == "open" else _scan(found["ticked"], 0, depth + 1)
            substitutions.append(inner)
            at = end if kind == "open" else at
        elif kind in ("blank", "operator"):
            tokens += [_Token(line[start : found.start()], False, substitutions)] * (start < found.start())
            parentheses += (found[0] == "(") - (found[0] == ")")
            if depth and parentheses < 0:
                return tokens, at
            tokens += [_Token(found[0], True)] * (kind == "operator")
            if document and found[0] == "\n":
                ending = re.compile(rf"^\t*{document}$|\Z", re.MULTILINE).search(line, at)
                at, document = ending.end() if ending else at, None
            start, substitutions = at, []
    return tokens + [_Token(line[start:], False, substitutions)] * (start < len(line)), at
