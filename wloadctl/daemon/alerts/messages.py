"""From the letters in the outbox to one message that can be acted on from a phone."""

import logging
import socket
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from wloadctl.contract.actions import command_line
from wloadctl.contract.states import Alert
from wloadctl.engine import Run
from wloadctl.reports.context import AppContext
from wloadctl.reports.runs import failure_json
from wloadctl.store.recording import OutboxEntry

log = logging.getLogger(__name__)

IN_FULL, IN_BRIEF = 3, 40  # letters of one message that get all their details, and that get a line


def compose(context: AppContext, letters: Sequence[OutboxEntry]) -> tuple[str, str]:
    """The title and the body. The worst comes first."""
    worst_first = [Alert.DAEMON, Alert.FAILED, Alert.LATE, Alert.MISSED, Alert.WARNING, Alert.RECOVERED]
    letters = sorted(letters, key=lambda letter: (worst_first.index(Alert(letter.event)), letter.run or 0))
    try:
        body = _body(context, letters)
    except Exception:  # a bare alert is better than none, and one letter must not jam its channel
        log.exception("cannot gather the details of an alert")
        body = "\n".join(
            ": ".join(filter(None, (each.event.upper(), each.plan, each.node, each.text)))
            for each in letters[:IN_BRIEF]
        )
    return " ".join(_title(letters).split()), body


def _body(context: AppContext, letters: Sequence[OutboxEntry]) -> str:
    sections, detailed = [], 0
    for (event, number, plan), group in groupby(letters[:IN_BRIEF], lambda each: (each.event, each.run, each.plan)):
        run = context.store.run(number) if number else None
        lines = [f"{event.upper()}: {plan}" if plan else f"{event.upper()} on {socket.gethostname()}"]
        lines[0] += f", run date {run.record.rundate}, run {number}" if run else ""
        nodes = []
        for letter in group:
            lines.append(f"{letter.node}: {letter.text}" if letter.node else letter.text)
            if run and letter.node and letter.node in run.tree.by_name and event in (Alert.FAILED, Alert.WARNING):
                nodes.append(letter.node)
                detailed += 1
                lines += _details(context, run, letter.node) if detailed <= IN_FULL else []
        sections.append("\n".join([*lines, *_advice(context, Alert(event), plan, run, nodes)]))
    if len(letters) > IN_BRIEF:
        sections.append(f"... and {len(letters) - IN_BRIEF} more; see `wloadctl status`")
    return "\n\n".join(sections)


def _title(letters: Sequence[OutboxEntry]) -> str:
    first = letters[0]
    if len(letters) == 1:
        return (
            f"wloadctl: {' '.join(filter(None, (first.plan, first.node)))} {first.event}"
            if first.plan
            else f"wloadctl: {first.text[:80]}"
        )
    plans = list(dict.fromkeys(letter.plan for letter in letters if letter.plan))
    counts = ", ".join(f"{count} {event}" for event, count in Counter(letter.event for letter in letters).items())
    return f"wloadctl: {', '.join(plans[:3])}{' and more' if len(plans) > 3 else ''}{': ' if plans else ''}{counts}"


def _details(context: AppContext, run: Run, name: str) -> list[str]:
    facts = failure_json(context, run, run.tree.by_name[name])
    lines = [f"  at {facts['file']}:{facts['line']}"]
    if facts["command"]:
        lines.append(f"  command: {facts['command'][:500]}")
        lines.append(f"  agent {facts['agent']}, exit code {facts['exit_code']}, attempts {facts['attempt_count']}")
        lines += [f"  | {line}" for line in facts["output"]]
    if facts["blocked"]:
        more = facts["blocked_count"] - len(facts["blocked"])
        lines.append(f"  blocks: {', '.join(facts['blocked'])}" + (f" and {more} more" if more else ""))
    return lines


def _advice(context: AppContext, event: Alert, plan: str | None, run: Run | None, nodes: list[str]) -> list[str]:
    def full(*words: object) -> str:
        return command_line(
            "--home", context.home.path, *words
        )  # whoever reads this may not have the daemon's environment

    if event is Alert.FAILED and run:
        again = full("rerun", run.number, nodes[0]) if run.record.active and nodes else full("resume", run.number)
        force = (
            [f"Or to go on without it: {full('pass', run.number, nodes[0], '--reason', 'not needed')}"] if nodes else []
        )
        return [f"When the cause is mended: {again}", *force]
    if event is Alert.LATE:
        return [f"To see why: {full('why', run.number) if run else full('status')}"]
    if event is Alert.MISSED:
        return [f"To run it after all: {full('trigger', plan, '--date', 'RUN_DATE')}"]
    return []
