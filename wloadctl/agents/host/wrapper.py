"""The script for a container's first process, a shell that runs one of an attempt's commands.

It reaches that shell on standard input, so the runtime stores no value and no argument shows one. It writes to a status
file that the command has begun and how it ended, so that no failure of the runtime is taken for the command's.
"""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

from .commands import SH, SOURCING, help_script, program_word, refuse_crlf_file
from .folders import OWN_MOUNTS, expand_home

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from wloadctl.agents.interface import Launch

STATUS, OUTPUTS = f"{OWN_MOUNTS}/status", f"{OWN_MOUNTS}/outputs"

# It is one compound command, so a shell that gets only a part of it runs nothing. With `setsid` the command has its own
# process group, and a SIGTERM for this shell always comes from outside. The container ends with this shell, which
# therefore gives what is left 2 seconds to finish printing, or after a SIGTERM all the time until it is killed.
_SCRIPT = """\
{{
exec </dev/null
wloadctl_setsid=$(command -v setsid)
wloadctl_stop() {{
    wloadctl_patience=-1
    echo interrupted >> {status}
    if [ $$ = 1 ]; then kill -TERM -1; else kill -TERM -$wloadctl_job || kill -TERM $wloadctl_job; fi
}}
(
{preparation}
echo began >> {status} || exit
exec $wloadctl_setsid {command} 2>&1
) &
wloadctl_job=$! wloadctl_patience=20
trap wloadctl_stop TERM
exec 2>/dev/null
while wait $wloadctl_job; wloadctl_code=$?; kill -0 $wloadctl_job; do :; done
while [ $$ = 1 ] && [ $wloadctl_patience != 0 ] && kill -0 -1 && {{ sleep 0.1 || sleep 1; }}; do
    wloadctl_patience=$((wloadctl_patience - 1))
done
{{
    for wloadctl_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        [ -r $wloadctl_file ] && while read -r wloadctl_line; do echo "$wloadctl_line"; done < $wloadctl_file
    done
    times
    echo exited $wloadctl_code
}} >> {status}
exit 0
}}
"""


def script_for(
    launch: Launch, line: str, script: str, env: Mapping[str, str], mounts: Sequence[Sequence[str]]
) -> bytes:
    """`mounts` are pairs of a path on the host and one inside. Raises ValueError for a text that no shell can take."""
    shell, line = shlex.split(launch.shell) or [SH], line.strip(" \t\n")
    script = "" if launch.verbatim else program_word(line, script, {})
    if script and os.path.isfile(path := on_host(script, launch.workdir, mounts)):
        line = help_script(line, script, path, launch.shell or SH)[0]
    steps = [f"export {name}={shlex.quote(value)}" for name, value in {"PYTHONUNBUFFERED": "1", **env}.items()]
    if launch.workdir:
        steps.append(_unless(f"cd {_quoted(launch.workdir)}", f"its workdir {launch.workdir} cannot be entered"))
    if launch.envfile:
        refuse_crlf_file(on_host(launch.envfile, launch.workdir, mounts))
        steps.append(f"export WLOADCTL_ENVFILE={_quoted(launch.envfile)}")
        steps.append(_unless('[ -r "$WLOADCTL_ENVFILE" ]', f"its envfile {launch.envfile} cannot be read"))
        line = SOURCING + line
    steps.append(_unless(f"command -v {shlex.quote(shell[0])}", f"its shell {shell[0]} is not"))
    text = _SCRIPT.format(status=STATUS, preparation="\n".join(steps), command=shlex.join([*shell, "-c", line]))
    if "\0" in text:
        raise ValueError("its command or its environment holds a NUL character")
    return os.fsencode(text)


def _unless(test: str, problem: str) -> str:
    return f"{test} >/dev/null 2>&1 || {{ printf '%s\\n' {shlex.quote(f'{problem} in the container')} >&2; exit; }}"


def _quoted(path: str) -> str:
    """Quotes a path, but for a home at its start. A relative one gets a `./`, or a shell would search for it."""
    if (rest := expand_home(path, "")) != path:
        return f'"$HOME"{shlex.quote(rest)}'
    return shlex.quote(os.path.join(".", path))


def on_host(path: str, workdir: str, mounts: Sequence[Sequence[str]]) -> str:
    """Finds where a path of the container is on the host. It is empty for one of the image's own."""
    path = os.path.normpath(os.path.join(workdir, path))
    for host, inside in sorted(mounts, key=lambda mount: -len(mount[1])):
        if f"{path}/".startswith(f"{inside}/"):
            return host + path[len(inside) :]
    return ""
