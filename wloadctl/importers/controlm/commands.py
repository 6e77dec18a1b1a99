"""Gives a job its command."""

import re

from wloadctl.errors import Refusal
from wloadctl.expr import parse_command
from wloadctl.importers.controlm.node import Node
from wloadctl.importers.controlm.variables import Variables
from wloadctl.importers.text import Untranslatable

_WINDOWS = re.compile(r"""["']?(?:[A-Za-z]:\\|\\\\\w)|\S+\.(?:bat|cmd|ps1|vbs)["']?(?:\s|$)""", re.IGNORECASE)
_UTILITY = re.compile(r"(?<![\w.-])(?:ctm(?:fw|order|contb|var|create|psm|shout|udly|killjob)|ecaqrtab)(?![\w./-])")
_SHELL = re.compile(r"#!\s*((?:\S*/env\s+)?\S*\b(?:ba|da|k|z)?sh(?:\s+-[a-z]+)?)\s*")


def carry_command(job: Node, variables: Variables) -> None:
    entry, fields = job.entry, job.draft.fields
    task, plug_in = entry.take("TASKTYPE").lower(), entry.take("APPL_TYPE")
    library, member, is_embedded = entry.take("MEMLIB"), entry.take("MEMNAME"), entry.flag("USE_INSTREAM_JCL")
    if not job.is_process:
        job.draft.tag = "nulljob"
        return
    if plug_in.upper() not in ("", "OS"):
        raise Untranslatable(f"it is a job of the plug-in {plug_in}")
    defined = variables.names(job)
    numbers = [int(name[4:]) for name in defined if re.fullmatch(r"PARM[0-9]{1,2}", name)]
    arguments = "".join(
        f" %%PARM{number}" if number in numbers else " ''" for number in range(1, max([0, *numbers]) + 1)
    )
    if task == "command" or (not task and entry.take("CMDLINE")):
        text, fields["verbatim"] = entry.take("CMDLINE"), "Y"
    elif task not in ("job", ""):
        raise Untranslatable(f'TASKTYPE="{entry.take("TASKTYPE")}" has no counterpart')
    elif is_embedded:
        text = _script(job, variables, arguments)
    else:
        text = (f"{library.rstrip('/')}/" if library else "") + member + arguments if member else ""
    if not (command := _command(job, variables, text)):
        raise Untranslatable("it has no command")
    if _WINDOWS.match(command):
        raise Untranslatable("its command is for Windows")
    if utility := _UTILITY.search(command):
        job.note(f"its command calls {utility[0]}, which is Control-M's; replace that before you turn Control-M off")
    fields["progname"] = command
    # The exit codes of %%PRECMD and %%POSTCMD are ignored, so that neither can fail the attempt.
    for name, field in (("PRECMD", "prevshell"), ("POSTCMD", "nextshell")):
        if name in defined and (hook := _command(job, variables, f"%%{name}")):
            fields[field] = f"( {hook}\n) || true" if re.search(r"[#\n\\]", hook) else f"( {hook} ) || true"
    if "nextshell" in fields:
        job.note("%%POSTCMD now runs only after an attempt that succeeded")


def written_command(job: Node) -> str:
    """Returns the command as the export has it."""
    take = job.entry.take
    return take("CMDLINE") or take("INSTREAM_JCL") or "/".join(filter(None, (take("MEMLIB"), take("MEMNAME"))))


def _script(job: Node, variables: Variables, arguments: str) -> str:
    """Returns an embedded script as a command, and gives the job the shell that its first line names."""
    script = job.entry.take("INSTREAM_JCL").replace("\r\n", "\n")
    if script.startswith("#!"):
        first, _, script = script.partition("\n")
        if not (shell := _SHELL.fullmatch(first)):
            raise Untranslatable(f"its embedded script is for {first[2:].strip()}, and not for a shell")
        job.draft.fields["shell"] = variables.template(job, shell[1])
    return f"set --{arguments}\n{script}" if arguments and script else script


def _command(job: Node, variables: Variables, text: str) -> str:
    command = variables.template(job, text).strip()
    try:
        parse_command(command)
    except Refusal as problem:
        raise Untranslatable(f"its command cannot be written in a plan ({problem})") from None
    return command
