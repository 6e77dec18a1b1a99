"""Turns one of an attempt's command lines into a process of the job's user, in the keeper's current folder."""

from __future__ import annotations

import errno
import os
import pwd
import re
import shlex
import shutil
import signal
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from .folders import expand_home, home_of

if TYPE_CHECKING:
    from collections.abc import Iterator

    from wloadctl.agents.interface import Launch

SH = "/bin/sh"
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh")
# Words that mean something to the shell, even where a program has the same name.
BUILT_IN = re.compile(
    r"alias|[bf]g|cd|command|echo|eval|exec|exit|export|false|fc|getopts|hash|jobs|kill|printf|pwd|read|set|source"
    r"|test|time|trap|true|type|ulimit|umask|unalias|unset|wait|case|for|if|until|while|[.:]"
)
_FIRST_WORD = re.compile(r"[\w./+-]+(?![^ \t\n;&|<>])")
# Words that no shell would change. These are run directly, which saves starting one.
_PLAIN = re.compile(r"[\w./+-]+(?: +[\w./:=,@%+-]+)* *", re.ASCII)
# One command, with quotes, variables and redirections. The shell gives way to it, so its exit code is its own even
# if it signals its whole group as it ends.
_VARIABLE = r"\$\w|\$\{\w+\}"
_SIMPLE = re.compile(rf"""(?:'[^']*'|"(?:\\.|{_VARIABLE}|[^"\\`$])*"|\\.|{_VARIABLE}|[<>]&|[^'"\\`$;&|()#\n])*""")
_CRLF_COMMAND = re.compile(rb"^(?![ \t]*#).*\r$", re.MULTILINE)
# The trap fails the job if the file exits, which would otherwise pass for the command's success.
SOURCING = (
    """trap 'echo "wloadctl: sourcing the envfile $WLOADCTL_ENVFILE failed" >&2; exit 1' EXIT; """
    """set -a; . "$WLOADCTL_ENVFILE" || exit; set +a; trap - EXIT; """
)
# Python ignores some. The C library asks the kernel about each that is not named, which takes longer than resetting it.
_SIGNALS = tuple(map(int, signal.valid_signals()))
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class UnstartableError(Exception):
    """The command cannot be started, and trying again will not help."""


class Account:
    """The user whom a job runs as: the named one, or the keeper's own if the name is empty."""

    def __init__(self, name: str) -> None:
        self.env: dict[str, str] = {}
        self.is_other = False
        self.name, self.id = name, os.geteuid()
        self._groups: list[int] = []
        if not name:
            return
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            return  # `check` refuses
        self.env = {"HOME": entry.pw_dir, "USER": name, "LOGNAME": name}
        self.is_other = entry.pw_uid != os.geteuid()
        self.id, self._group = entry.pw_uid, entry.pw_gid

    def check(self) -> None:
        """Refuses if no job can run as this user. It must be called before `acting`."""
        if self.name and not self.env:
            raise UnstartableError(f"this host has no user {self.name}; correct the agent's `user`")
        if self.is_other and os.geteuid():
            raise self._refusal()
        if self.is_other:
            self._groups = os.getgrouplist(self.name, self._group)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Gives the keeper the user's rights and no others. A program started meanwhile has no way back to root."""
        if not self.is_other:
            yield
            return
        users, groups, more_groups = os.getresuid(), os.getresgid(), os.getgroups()
        try:
            os.setgroups(self._groups)
        except PermissionError:
            raise self._refusal() from None
        try:
            try:
                os.setresgid(self._group, self._group, -1)
                os.setresuid(self.id, self.id, 0)
            except OSError:
                raise self._refusal() from None
            yield
        finally:
            os.setresuid(*users)
            os.setresgid(*groups)
            os.setgroups(more_groups)

    def popen_options(self) -> dict[str, Any]:
        """Makes a subprocess run as this user. Only an agent in the daemon has another, and so a Python that can."""
        return {"user": self.id, "group": self._group, "extra_groups": self._groups} if self.is_other else {}

    def _refusal(self) -> UnstartableError:
        return UnstartableError(
            f"the daemon may not switch to the user {self.name}; run it as root, or remove the agent's `user`"
        )


def spawn(launch: Launch, line: str, script: str, env: dict[str, str], output: int, group: int) -> int:
    """Starts the line in the process group, and returns its pid. Raises OSError if the host lacks the means."""
    try:
        line, program, is_python = line.strip(" \t\n"), "", False
        if not launch.verbatim:
            line, program, is_python = _resolve(line, script, launch.shell or SH, env)
        if is_python:  # or what it has printed is lost when it is stopped
            env = {"PYTHONUNBUFFERED": "1", **env}
        is_bare = not launch.shell and not launch.envfile
        if program and is_bare and _PLAIN.fullmatch(line):
            with suppress(UnstartableError):  # the shell runs a script with no #! line, and explains other failures
                return _execute(program, line.split(), env, output, group)
        # An envfile or a login shell may give a bare name another meaning.
        if program and (is_bare or "/" in line.split()[0]) and _SIMPLE.fullmatch(line):
            line = f"exec {line}"
        if launch.envfile:
            line, env = SOURCING + line, {**env, "WLOADCTL_ENVFILE": _envfile(launch.envfile, env)}
        shell = shlex.split(launch.shell) if launch.shell else _default_shell(env)
        if not (path := _which(shell[0], env)):
            raise UnstartableError(f"its shell {shell[0]} is not on this host; install it, or correct `shell`")
        return _execute(path, [*shell, "-c", line], env, output, group)
    except ValueError as error:
        raise UnstartableError(str(error)) from None


def _execute(path: str, arguments: list[str], env: dict[str, str], output: int, group: int) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    try:
        return os.posix_spawn(path, arguments, env, file_actions=actions, setpgroup=group, setsigdef=_SIGNALS)
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise
        if error.errno == errno.E2BIG:
            raise UnstartableError("its command or its environment is too long") from None
        raise UnstartableError(f"{path} cannot be run: {error.strerror}") from None


def _default_shell(env: dict[str, str]) -> list[str]:
    """Chooses /bin/sh, unless that would drop variables with odd names, such as bash's exported functions."""
    if all(map(str.isidentifier, env)) or os.path.basename(os.path.realpath(SH)) == "bash":
        return [SH]
    bash = _which("bash", env)
    return [bash, "--posix", "-O", "xpg_echo"] if bash else [SH]


def _which(name: str, env: dict[str, str]) -> str:
    return shutil.which(name, path=env.get("PATH", os.defpath)) or ""


def _resolve(line: str, script: str, shell: str, env: dict[str, str]) -> tuple[str, str, bool]:
    """Makes the line run the script that it begins with, whether or not that has a folder or a run bit.

    Returns the new line, the program that it starts if that is sure, and whether that is Python.
    """
    if not (script := program_word(line, script, env)):
        return line, "", False
    script = expand_home(script, home_of(env))
    on_path = "" if "/" in script else _which(script, env)
    path = on_path or script
    if not os.path.isfile(path):
        return line, "", False
    if os.path.basename(script) in _SHELLS:
        _refuse_crlf_argument(line, env)
    line, interpreter, is_python = help_script(line, path, path, shell, is_on_path=bool(on_path))
    return line, _which(interpreter, env) if interpreter else os.path.join(".", path), is_python


def program_word(line: str, script: str, env: dict[str, str]) -> str:
    """The word that names the line's program: `script` if that is given. It is empty if the shell must decide."""
    if not script and (word := _FIRST_WORD.match(line)):
        script = word[0]
    return "" if BUILT_IN.fullmatch(script) or f"BASH_FUNC_{script}%%" in env else script


def help_script(line: str, script: str, path: str, shell: str, is_on_path: bool = False) -> tuple[str, str, bool]:
    """Makes the line run its `script`, which is the file at `path`, and refuses one that a shell would misread.

    Returns the new line, the interpreter that it has put in front if any, and whether the script is Python.
    """
    head = _head(path)
    first_line = os.fsdecode(head.partition(b"\n")[0])
    interpreter = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    names = [os.path.basename(word) for word in " ".join(interpreter).split()]
    is_python = any(name.startswith("python") for name in (*names, os.path.basename(script)))
    has_bad_first_line = bool(interpreter) and first_line.endswith("\r")
    if has_bad_first_line and is_on_path:
        raise _crlf_refusal(path)
    if head and (not interpreter or any(name in _SHELLS for name in names)):
        _refuse_crlf(path, head)
    if head and (has_bad_first_line or not os.access(path, os.X_OK)):
        interpreter = interpreter or shlex.split(shell)
        return f"{shlex.join(interpreter)} {line}", interpreter[0], is_python
    return line if "/" in script else f"./{line}", "", is_python


def _head(path: str) -> bytes:
    """Reads the start of a script, with a newline for an empty one. A binary or unreadable file gives nothing."""
    with suppress(OSError), open(path, "rb", 0) as file:
        if b"\0" not in (start := file.read(256)).partition(b"\n")[0]:
            return (start + file.read(65536)).partition(b"\0")[0] or b"\n"
    return b""


def _refuse_crlf(path: str, head: bytes) -> None:
    """A shell takes the CR for part of a word, so `set -e` fails and the script goes on past its errors."""
    if b"\r" in head and _CRLF_COMMAND.search(head.partition(b"<<")[0]):  # a here-document may hold anything
        raise _crlf_refusal(path)


def _refuse_crlf_argument(line: str, env: dict[str, str]) -> None:
    """Checks the script in a line such as `bash -e load.sh`."""
    for word in line.split()[1:]:
        if not word.startswith("-"):
            path = re.sub(r"\$\{(\w+)\}", lambda name: env.get(name[1], ""), word.replace('"', "").replace("'", ""))
            refuse_crlf_file(path)
            return


def refuse_crlf_file(path: str) -> None:
    if os.path.isfile(path):
        _refuse_crlf(path, _head(path))


def _crlf_refusal(path: str) -> UnstartableError:
    return UnstartableError(f"{path} has Windows (CRLF) line ends, which a shell misreads; convert it with dos2unix")


def _envfile(written: str, env: dict[str, str]) -> str:
    path = os.path.abspath(expand_home(written, home_of(env)))
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise UnstartableError(f"its envfile {path} is missing or cannot be read")
    _refuse_crlf(path, _head(path))
    return path
