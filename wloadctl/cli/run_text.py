"""Runs as lines of text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from wloadctl.cli.text import depths, label, plain, reason, state, state_counts, table, when
from wloadctl.client.paths import shortened
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.backfills import ListedBackfillJson, PlannedRunJson
from wloadctl.contract.runs import AttemptJson, FailureJson, NodeJson, RunJson, StaleRunJson, SummaryJson, WholeRunJson
from wloadctl.contract.starting import PreviewJson
from wloadctl.contract.states import RunState, State
from wloadctl.times import format_duration, took
from wloadctl.wording import counted, format_memory, some_of

if TYPE_CHECKING:
    from wloadctl.contract.estates import HeldUpJson

MOST_NODES = 200  # past this, `status` leaves out what is pending or went well
_USUAL = (State.PENDING, State.SUCCEEDED, State.SKIPPED, State.BLOCKED, State.CANCELLED, State.WAITING)


def stands_for(run: "RunJson | PlannedRunJson | HeldUpJson") -> str:
    """Gives a run's date, and its due time too if its plan is due more often."""
    return f"{run['rundate']} {run['duetime'][11:19].removesuffix(':00')}" if run["intraday"] else run["rundate"]


def particulars(run: "RunJson | PlannedRunJson | HeldUpJson") -> str:
    """Says what tells a run apart from its plan's others for the date."""
    return ", ".join(plain(f"{name}={value}") for name, value in run["parameters"].items())


def headline(run: RunJson) -> str:
    which = f" ({particulars(run)})" if particulars(run) else ""
    noun = "Partial run" if run["partial"] else "Run"
    line = f"{noun} {run['run']} of {run['plan']} for {stands_for(run)}{which}: {state(run['state'])}"
    if run["started_at"]:
        line += f" {'in' if run['ended_at'] else 'for'} {took(run)}"
    if run["expected_end"]:
        line += f", expected to end at {when(run['expected_end'])}"
    if run["acknowledged_at"]:
        line += f", acknowledged at {when(run['acknowledged_at'])}"
    if run["replaced_by"]:
        line += f", replaced by run {run['replaced_by']}"
    if run["reason"] and (not run["started_at"] or run["state"] in (RunState.QUEUED, RunState.PAUSED)):
        line += f" ({shortened(run['reason'])})"
    return line


def backfill_headline(found: ListedBackfillJson) -> str:
    line = f"{backfill_name(found['backfill'])} of {found['plan']}, from {found['first']} to {found['last']}: "
    line += state(found["state"]) + (
        f" ({plain(found['reason'])})" if found["reason"] and not found["ended_at"] else ""
    )
    line += f"; of {counted(found['runs'], 'run')}, {state_counts(found['counts'])}"
    return line + (f"; expected to end at {when(found['expected_end'])}" if found["expected_end"] else "")


def lateness(run: RunJson) -> str:
    at_risk = [name for name in run["at_risk"] if name not in run["late"] and not run["ended_at"]]
    lists = {"LATE": run["late"], "at risk": at_risk}
    return "; ".join(f"{word}: {', '.join(names)}" for word, names in lists.items() if names)


def run_tree(run: WholeRunJson, verbose: bool) -> Iterator[str]:
    yield from filter(None, [headline(run), lateness(run)])
    notes = {"STALE": run["stale"], "OUTDATED": run["outdated"], "IN DOUBT": run["doubt"]}
    yield from (f"{word}: {plain(note)}" for word, note in notes.items() if note)
    nodes, depth = run["nodes"], depths(run["nodes"])
    shown = nodes if verbose or len(nodes) <= MOST_NODES else _standing_out(nodes)
    rows: list[Sequence[object]] = []
    for node in shown:
        indent = "  " * depth[node["name"]]
        retry = f"; again at {when(node['retry_at'])}" if node["retry_at"] else ""
        remark = reason(node) + retry or label(node)
        tries = node["attempt_count"] or ""
        rows.append((indent + node["name"], node["state"], tries, when(node["started_at"])[11:], took(node), remark))
        rows.extend(_decisions(node, indent))
        if verbose:
            rows.extend(_attempts_and_outputs(node, indent))
    yield from table(("NODE", "STATE", "TRIES", "STARTED", "TOOK", "REASON"), rows)
    if len(shown) < len(nodes):
        counts = state_counts(Counter(node["state"] for node in nodes))
        yield f"Of {len(nodes):,} nodes: {counts}. --verbose shows them all."


def _decisions(node: NodeJson, indent: str) -> Iterator[Sequence[object]]:
    for each in node.get("approvals", ()):
        if each["decision"]:
            since = f"; withdrawn, because {each['withdrawn']}" if each["withdrawn"] else ""
            yield (
                f"{indent}  {each['decision']}",
                "",
                "",
                when(each["at"])[11:],
                "",
                f"by {each['by']}: {each['reason']}{since}",
            )


def _attempts_and_outputs(node: NodeJson, indent: str) -> Iterator[Sequence[object]]:
    for each in node["attempts"]:
        yield f"{indent}  #{each['number']}", "", "", when(each["started_at"])[11:], took(each), _facts(each)
    for name, values in node["outputs"].items():
        for value in values:
            yield f"{indent}  output", "", "", "", "", f"{name}={value}"


def _standing_out(nodes: list[NodeJson]) -> list[NodeJson]:
    """Chooses the root and the nodes in an unusual state, and then those that wait."""
    odd = [node for node in nodes if node["state"] not in _USUAL or node["parent"] is None]
    waiting = [node for node in nodes if node["state"] == State.WAITING]
    names = {node["name"] for node in [*odd, *waiting][:MOST_NODES]}
    return [node for node in nodes if node["name"] in names]


def _facts(attempt: AttemptJson) -> str:
    code, cpu, peak = attempt["exit_code"], attempt["cpu_seconds"], attempt["peak_memory"]
    facts = [
        attempt["outcome"],
        None if code is None else f"exit {code}",
        attempt["agent"],
        attempt["image"] and f"in {attempt['image']}",
        None if cpu is None else f"CPU {format_duration(cpu)}",
        None if peak is None else f"peak memory {format_memory(peak)}",
    ]
    return ", ".join(filter(None, facts))


def run_report(summary: SummaryJson) -> Iterator[str]:
    number = summary["run"]
    for failure in summary["failures"]:
        yield from _failure(failure)
    if (more := summary["failure_count"] - len(summary["failures"])) > 0:
        yield f"\n... and {counted(more, 'more failure')}; see `wloadctl status {number}`"
    if summary["failures"] or summary["warnings"]:
        yield ""
    for node in summary["warnings"]:
        yield f"{state(node['state'])}: {node['name']}: {plain(node['reason'])}"
    if (more := summary["warning_count"] - len(summary["warnings"])) > 0:
        yield f"... and {counted(more, 'more warning')}; see `wloadctl status {number}`"
    yield f"{headline(summary)} ({state_counts(summary['counts'])})"
    if summary["state"] in (RunState.FAILED, RunState.CANCELLED):
        yield f"To go on from there: wloadctl resume {number}"
        load = "" if summary["trigger"] == "file" else "`load` it and "
        yield f"If you mend the plan itself, {load}resume with --latest-plan"


def _failure(failure: FailureJson) -> Iterator[str]:
    yield f"\n{state('failed')}: {click.style(failure['name'], bold=True)}: {plain(failure['reason'])}"
    facts = {
        "what": label(failure) or None,
        "at": shortened(f"{failure['file']}:{failure['line']}"),
        "command": failure["command"],
        "agent": failure["agent"],
        "exit code": failure["exit_code"],
        "attempts": failure["attempt_count"] or None,
        "blocked": some_of(failure["blocked"], len(failure["blocked"]), failure["blocked_count"]) or None,
        "see": failure["child_run"] and f"wloadctl why {failure['child_run']}",
    }
    yield from table((), [row for row in facts.items() if row[1] is not None], indent="  ")
    yield from (f"  | {line}" for line in failure["output"])


def preview(result: PreviewJson) -> Iterator[str]:
    yield from (f"would stop {name}" for name in result["would_stop"])
    for node in result["would_run"]:
        times = f" {node['times']:,} times" if node["times"] > 1 else ""
        yield f"would run {node['name']}{times}" + (f", if {plain(node['if'])}" if node["if"] else "")
    if not result["would_run"] and not result["would_stop"]:
        yield "nothing would run"
    yield from would_make_stale(result["would_make_stale"])


def would_make_stale(runs: Iterable[StaleRunJson]) -> Iterator[str]:
    for each in runs:
        if each["run"]:
            yield f"would make run {each['run']} of {each['plan']} stale, for {each['duetime'] or each['rundate']}"
        else:
            yield f"would make a run of {each['plan']} stale"


def changed_file_notes(changed_files: list[str]) -> Iterator[str]:
    for path in changed_files:
        yield f"{path} has changed, and the run keeps its own copy without --latest-plan"
