"""Turns alerts from the outbox into one message that can be acted on from a phone."""

import hashlib
import logging
import shlex
import socket
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlencode

from wloadctl.contract.actions import Action, Verb, command_words
from wloadctl.contract.states import Alert, CaveatKind, Severity, State
from wloadctl.daemon.alerts.courier import Message
from wloadctl.engine import Run, decisions, repair_actions
from wloadctl.operations.context import AppContext
from wloadctl.operations.runs import failure_json
from wloadctl.store.outbox import in_a_line
from wloadctl.store.recording import OutboxEntry
from wloadctl.wording import one_line

log = logging.getLogger(__name__)

_WORST_FIRST = [
    *(Alert.DAEMON, Alert.FAILED, Alert.APPROVAL, Alert.LATE, Alert.MISSED),
    *(Alert.WARNING, Alert.BACKFILL, Alert.RECOVERED, Alert.SUCCEEDED),
]


class _Length(NamedTuple):
    """How much a message tells. Its advice is never left out."""

    alerts: int  # that get a line
    width: int  # of such a line, or of a command
    failures: int = 0  # that get their details
    output: int = 0  # lines for each of those


_LENGTHS = [
    _Length(40, 2000, 3, 10),
    _Length(40, 300, 3, 3),
    _Length(10, 300, 1, 3),
    _Length(40, 200),
    _Length(10, 200),
    _Length(3, 120),
    _Length(1, 80),
]


def compose(context: AppContext, alerts: Sequence[OutboxEntry]) -> Message:
    """Writes the message at every length, for the channel to choose from. The worst news comes first."""
    key = _key(alerts[0].incident or f"{alerts[0].at} {alerts[0].text}")
    severity = min((Severity(alert.severity) for alert in alerts), key=list(Severity).index)
    distinct = dict.fromkeys(replace(alert, incident=None) for alert in alerts)
    alerts = sorted(distinct, key=lambda alert: (_WORST_FIRST.index(Alert(alert.event)), alert.run or 0))
    try:
        body_at = _Body(context, alerts).at
        bodies = [body_at(length) for length in _LENGTHS]
    except Exception:  # a bare alert is better than none
        log.exception("cannot gather the details of an alert")
        bodies = [_bare_body(alerts, length) for length in _LENGTHS]
    fullest, *shorter = dict.fromkeys(bodies)
    bodies = [fullest, *(f"{body}\nShortened to fit." for body in shorter)]
    return Message(one_line(_title(alerts)), bodies, severity, key)


def test_message(text: str) -> Message:
    return Message("wloadctl: a test", [text], Severity.INFO, _key(str(uuid.uuid4())))


def _key(incident: str) -> str:
    """Names an incident in a way that every pager takes, also in a URL."""
    return f"wloadctl-{hashlib.sha256(incident.encode()).hexdigest()[:24]}"


def _title(alerts: Sequence[OutboxEntry]) -> str:
    first = alerts[0]
    if len(alerts) == 1 and first.plan:
        return f"wloadctl: {' '.join(filter(None, (first.plan, first.node)))} {first.event}"
    if len(alerts) == 1:
        return f"wloadctl: {_cut(first.text, 80)}"
    plans = list(dict.fromkeys(alert.plan for alert in alerts if alert.plan))
    counts = ", ".join(f"{count} {event}" for event, count in Counter(alert.event for alert in alerts).items())
    return f"wloadctl: {', '.join(plans[:3])}{' and more' if len(plans) > 3 else ''}{': ' if plans else ''}{counts}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _the_rest(alerts: Sequence[OutboxEntry], length: _Length) -> list[str]:
    left_out = len(alerts) - length.alerts
    return [f"... and {left_out} more; see `wloadctl status`"] if left_out > 0 else []


def _bare_body(alerts: Sequence[OutboxEntry], length: _Length) -> str:
    lines = [_cut(in_a_line(alert), length.width) for alert in alerts[: length.alerts]]
    return "\n".join([*lines, *_the_rest(alerts, length)])


class _Body:
    """Reads each run and failure once, however many lengths are written."""

    def __init__(self, context: AppContext, alerts: Sequence[OutboxEntry]) -> None:
        self._context, self._alerts = context, alerts
        self._run = cache(context.store.run)
        self._failure = cache(lambda run, name: failure_json(context, run, run.node(name)))

    def at(self, length: _Length) -> str:
        sections, detailed = [], 0
        told = self._alerts[: length.alerts]
        for (event, number, plan), group in groupby(told, lambda each: (Alert(each.event), each.run, each.plan)):
            run = self._run(number) if number else None
            lines = [f"{event.upper()}: {plan}" if plan else f"{event.upper()} on {socket.gethostname()}"]
            lines[0] += f", run date {run.record.rundate}, run {number}" if run else ""
            lines[0] += f", due {self._context.iso(round(run.record.duetime))}" if run and run.record.intraday else ""
            if run and run.record.parameters:
                for name, value in run.record.parameters.items():
                    lines[0] += f", {_cut(f'{name}={value}', length.width)}"
            nodes = []
            for alert in group:
                lines.append(_cut(f"{alert.node}: {alert.text}" if alert.node else alert.text, length.width))
                if run and alert.node and alert.node in run.tree.by_name and event in (Alert.FAILED, Alert.WARNING):
                    nodes.append(alert.node)
                    detailed += 1
                    lines += self._details(run, alert.node, length) if detailed <= length.failures else []
                elif run and alert.node and alert.node in run.tree.by_name and event is Alert.APPROVAL:
                    lines += self._ways_to_decide(run, alert.node)
            sections.append("\n".join(map(one_line, [*lines, *self._advice(event, plan, run, nodes)])))
        return "\n\n".join([*sections, *_the_rest(self._alerts, length)])

    def _details(self, run: Run, name: str, length: _Length) -> list[str]:
        facts = self._failure(run, name)
        lines = [f"  at {facts['file']}:{facts['line']}"]
        if facts["command"]:
            lines.append(f"  command: {_cut(facts['command'], length.width)}")
            lines.append(f"  agent {facts['agent']}, exit code {facts['exit_code']}, attempts {facts['attempt_count']}")
            lines += [f"  | {line}" for line in facts["output"][-length.output :]]
        if facts["blocked"]:
            more = facts["blocked_count"] - len(facts["blocked"])
            lines.append(f"  blocks: {', '.join(facts['blocked'])}" + (f" and {more} more" if more else ""))
        return lines

    def _ways_to_decide(self, run: Run, name: str) -> list[str]:
        """The commands name no home, since an approver is somebody else than the daemon's user."""
        web, page = self._context.config.web, f"/runs/{run.number}/node?{urlencode({'name': name})}"
        look = f"{web.url}{page}" if web else Action(Verb.WHY, run.number, name).command
        answers = (f"To {each.verb} it: {each.command}" for each in decisions(run, run.node(name)))
        return [f"To see what it is for: {look}", *answers]

    def _advice(self, event: Alert, plan: str | None, run: Run | None, nodes: list[str]) -> list[str]:
        """Offers only what the run allows as it stands now, which may be long after the alert."""
        if event is Alert.FAILED and run:
            failed = next((node for node in map(run.node, nodes) if run[node].state is State.FAILED), None)
            return [
                self._offer("Or to go on without it" if each.verb is Verb.PASS else "When the cause is mended", each)
                for each in repair_actions(run, failed, "not needed")
            ]
        if run and (event is Alert.LATE or (event is Alert.MISSED and run.record.caveat(CaveatKind.DOUBT))):
            return [self._offer("To see why", Action(Verb.WHY, run.number))]
        if event is Alert.LATE:
            return [f"To see why: {self._command('status')}"]
        if event is Alert.MISSED and plan:
            return [f"To see all that was missed: {self._command(*command_words('fires', plan))}"]
        return []

    def _offer(self, purpose: str, action: Action) -> str:
        return f"{purpose}: {self._command(*action.words())}"

    def _command(self, *words: str) -> str:
        """Names the home, because whoever reads this may not have the daemon's environment."""
        return shlex.join(["wloadctl", "--home", str(self._context.home.path), *words])
