"""Spawns the small shell that claims an attempt, runs its command and writes down the result."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from .folders import expand_home, working_folder
from .processes import MARKER, living

if TYPE_CHECKING:
    from collections.abc import Mapping

    from wloadctl.agents.interface import Launch

_SHELL = "/bin/sh"
_RECORD = f'"${MARKER}"'

# A trap, unlike an ignored signal, is not inherited: `kill 0` ends the command and spares its bookkeeper.
_SURVIVE = "trap : HUP INT QUIT PIPE ALRM TERM USR1 USR2"

# Takes the log, the boot id, the working folder and the command's words. It creates the log itself, because our event
# loop stands still for all that happens inside posix_spawn. It uses builtins alone, so the command is its only
# fork. `command eval` fails only if that fork does; nothing has run then, and `again` gives the claim back.
# It exits 0 if it ran the attempt. A shell reads a byte at a time, so looking up its own start time would be a
# seventh of its work: it is told that on its standard input, and looks only if we die before telling it.
_WRAPPER = f"""{_SURVIVE}
read -r _wl_started || read -r {"_ " * 21}_wl_started _ </proc/self/stat || exit 1
exec </dev/null >>"$1" 2>&1
shift
_wl_claim="start $$ $_wl_started $1" _wl_owner= _wl_code=
echo "$_wl_claim" 2>&- >>{_RECORD} || exit 1
while read -r _wl_line; do
case $_wl_line in start*) _wl_owner=${{_wl_owner:-$_wl_line}};; again) _wl_owner=;; *) exit 1;; esac
done <{_RECORD}
[ "$_wl_owner" = "$_wl_claim" ] || exit 1
cd -- "$2" || {{ echo unstartable >>{_RECORD}; exit 0; }}
shift 2
command eval '"$@"; _wl_code=$?'
[ "$_wl_code" ] || {{ echo again >>{_RECORD}; exit 1; }}
until echo "exited $_wl_code" 2>&- >>{_RECORD} || [ ! -e {_RECORD} ]; do sleep 1; done"""

# A path and words that no shell would change. The wrapper runs these itself, which saves starting a second shell.
_PLAIN_COMMAND = re.compile(r"[\w.+-]*/[\w./+-]+(?: +[\w./:=,@%+-]+)* *", re.ASCII)
_CATCHABLE = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]


def spawn_wrapper(launch: Launch, host_env: Mapping[str, str], boot: str, record: str, log: str) -> int:
    base_env = host_env if launch.base_env is None else launch.base_env
    env = {**base_env, **launch.env, MARKER: record}
    home = base_env.get("HOME") or os.path.expanduser("~")
    folder = working_folder(launch.folder, launch.workdir, home)
    command = launch.command
    if launch.script:
        command = _interpreter(expand_home(launch.script, env.get("HOME", home)), folder, env) + command
    if launch.before or launch.after:
        words = [_SHELL, "-c", _steps(launch, command, log)]
    else:
        words = command.split() if _PLAIN_COMMAND.fullmatch(command) else [_SHELL, "-c", command]
    return _spawn(["-c", _WRAPPER, "sh", log, boot, folder, *words], env)


def _spawn(arguments: list[str], env: Mapping[str, str]) -> int:
    reading, writing = os.pipe()
    try:
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_DUP2, reading, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        try:
            pid = os.posix_spawn(
                _SHELL, ["sh", *arguments], env, file_actions=actions, setsid=True, setsigmask=(), setsigdef=_CATCHABLE
            )
        except NotImplementedError:  # a Python built for old C libraries, as conda's may be
            pid = os.posix_spawnp(
                "setsid", ["setsid", _SHELL, *arguments], env, file_actions=actions, setsigmask=(), setsigdef=_CATCHABLE
            )
        with suppress(OSError):
            if process := living(pid):
                os.write(writing, b"%d\n" % process.identity.started)
        return pid
    finally:
        os.close(reading)
        os.close(writing)


def _interpreter(script: str, folder: str, env: Mapping[str, str]) -> str:
    """What to put before a command whose first word is a script with no run bit."""
    path = os.path.join(folder, script)
    if os.access(path, os.X_OK) or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    if "/" not in script and shutil.which(script, path=env.get("PATH")):
        return ""  # a data file that happens to be named like a program
    with open(path, "rb") as file:
        first_line = os.fsdecode(file.readline(256))
    words = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    return shlex.join(words or [_SHELL]) + " "


def _steps(launch: Launch, command: str, log: str) -> str:
    """A script for a command with others around it. A result that it records comes before the wrapper's, and wins."""

    def run(step: str) -> str:
        return f"grep -q ^stop {_RECORD} && exit 143\n{_SHELL} -c {shlex.quote(step)}"

    def run_or_record(step: str, ending: str) -> str:
        return f'{run(step)} || {{ echo "{ending} $?" >>{_RECORD}; exit 1; }}'

    def printed(text: str) -> str:
        return f"LC_ALL=C grep -qF -e {shlex.quote(text)} {shlex.quote(log)}"

    lines = [_SURVIVE]
    if launch.before:
        lines.append(run_or_record(launch.before, "before_failed"))
    lines.append(f"{run(command)}; _wl_code=$?")
    if (after := launch.after) and after.codes:
        lines.append(f"case $_wl_code in {'|'.join(map(str, sorted(after.codes)))}) ;; *) exit $_wl_code;; esac")
        if after.required:
            lines.append(f"{printed(after.required)} || exit $_wl_code")
        lines.extend(f"{printed(text)} && exit $_wl_code" for text in after.forbidden)
        lines.append(run_or_record(after.command, "after_failed"))
    return "\n".join([*lines, "exit $_wl_code"])
