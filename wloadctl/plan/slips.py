"""Notes on what a plan may say, and will not do as its author thinks."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain

from wloadctl.expr import Command
from wloadctl.expr.hidden_failures import hidden_failures
from wloadctl.expr.pitfalls import bash_forms, wrapped_arguments
from wloadctl.plan import attributes as attr
from wloadctl.plan.jobtypes import with_site_types
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.setting import Setting
from wloadctl.plan.tags import Kind
from wloadctl.schedule import is_intraday

MOST_ARGUMENT = 128 << 10  # bytes in one argument or variable of a program, on Linux

_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)([}/:]?)")
_WELL_KNOWN = ("PATH", "HOME", "USER", "PWD", "TMPDIR")
_OF_A_VALUE = {
    r"(?i),\s*varname\s*=": "this sets one variable, whose value takes in the second varname; write a node for each",
    r"(?i)varvalue\s*=\s*\$\(\w+\)\s*\+\s*\d+\Z": "a value is text, so this sum is not worked out; let a job output it",
}


def slips(plan: Plan) -> Iterator[str]:
    """Yields each note once, with the first place that it applies to and the number of the others."""
    places: dict[str, list[str]] = {}
    for node, note in _found(plan):
        places.setdefault(note, []).append(node.place)
    for note, (first, *others) in places.items():
        yield f"{first}: {note}" + (f" (here and in {len(others)} more)" if others else "")


def _found(plan: Plan) -> Iterator[tuple[Node, str]]:
    types = with_site_types(plan.source.job_types)
    of_hook = cache(_of_hook)
    for node in plan.of_kind(Kind.JOB):
        line, shell = types[node.tag].command_line({**node.inherited, **node.own}), node.text(attr.SHELL)
        notes = list(_of_environment(node.text(attr.ENV)))
        notes += _of_command(line, node.text(attr.PARA), node.commands[0].outline, shell)
        for hook in filter(None, map(node.setting, (attr.PREVSHELL, attr.NEXTSHELL))):
            notes += of_hook(hook, shell)
        if node.constant(attr.MAXNUM) == 0 and node.constant(attr.ERRDELAY) == 0:
            notes.append(
                "with maxnum 0 and errdelay 0, a job that fails is started for ever with no pause; set a delay"
            )
        yield from ((node, note) for note in notes)
    for node in plan.of_kind(Kind.FLOW):
        if node.has(attr.OSTR):
            yield node, "a flow does not take its group's ostr; give that lock to the jobs of the plan that it calls"
    for node in plan.of_kind(Kind.MODIVARV):
        yield from ((node, note) for pattern, note in _OF_A_VALUE.items() if re.search(pattern, node.text(attr.PARA)))
    yield from _lists_from_loops(plan)
    receivers = plan.of_kind(Kind.RECVEVENT)
    if receivers and is_intraday(plan.options.schedule):
        for node in receivers:
            if "$(" not in node.text(attr.PROGNAME):  # else its name may well differ from run to run
                yield (
                    node,
                    "this plan is due more than once a day, and an event holds for its whole run date, so only the "
                    "day's first run waits for it; put the due time in its name, or call this plan with a flow",
                )


def _lists_from_loops(plan: Plan) -> Iterator[tuple[Node, str]]:
    """Finds each `outputs` that looks as if it gathered from all the iterations of a loop."""
    tree = plan.tree
    if "outputs" not in plan.functions or not tree.having(attr.CYCLECOUNT):
        return
    loops_in: dict[Node, list[Node]] = {}
    for each in tree.having(attr.CYCLECOUNT):
        for around in each.lineage():
            loops_in.setdefault(around, []).append(each)
    for reader in tree:
        for name in sorted({name for _, uses in reader.uses() if "outputs" in uses.functions for name in uses.outputs}):
            if not (source := tree.resolve(name, reader)):
                continue
            loops_around = [each for each in source.lineage() if each.has(attr.CYCLECOUNT)]
            related = chain(reversed(loops_around), loops_in.get(source, ()))
            if loop := next((each for each in related if not each.contains(reader)), None):
                note = f"the outputs of {name} hold only the last iteration of the loop {loop.name}"
                yield reader, f"{note}; to use those of each, move this node into the loop"


def _of_hook(hook: Setting[Command | None], shell: str) -> tuple[str, ...]:
    return _of_command(hook.text, "", hook.parsed.value.outline, shell) if hook.parsed.value else ()


@lru_cache(maxsize=64)
def _of_command(line: str, arguments: str, outline: str, shell: str) -> tuple[str, ...]:
    if len(line.encode()) >= MOST_ARGUMENT:
        return (f"the command is too long to start, since a shell takes {MOST_ARGUMENT >> 10} KiB; put it in a script",)
    is_plain_sh = shell.partition(" ")[0].rpartition("/")[2] in ("", "sh", "dash")
    notes = []
    if is_plain_sh:
        for form, remedy in bash_forms(line):
            notes.append(f"{form} is bash's, and this command is for /bin/sh: {remedy}, or add <shell>bash</shell>")
    if "\n" in line and (word := wrapped_arguments(line, arguments)):
        notes.append(
            f"a line break ends the command, so {word[:40]} is run as another; "
            "end the line before it with \\, or with && if that is meant"
        )
    else:
        notes += hidden_failures(outline, shell)
    return tuple(notes)


@lru_cache(maxsize=64)
def _of_environment(entries: str) -> tuple[str, ...]:
    notes = []
    for entry in entries.splitlines():
        name, _, value = (part.strip() for part in entry.partition("="))
        if len(entry.encode()) >= MOST_ARGUMENT:
            notes.append(f"env {name[:40]} is too long to start a job with; put its value in a file")
        for found in _SHELL_VARIABLE.finditer(value):
            if found[2] or found[1] in (name, *_WELL_KNOWN):  # else it may be part of a password or a pattern
                notes.append(
                    f"no shell reads env, so {name} gets the very text ${found[1]}; "
                    "write the value out, or set it in the command or in an envfile"
                )
                break
    return tuple(notes)
