"""Results as lines of text. Colour is dropped when the output is no terminal, so no state is told by colour alone."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from wloadctl.cli.root import shortened
from wloadctl.times import format_duration

Json = dict[str, Any]

ENDED = frozenset({"succeeded", "warning", "skipped", "forced", "failed", "blocked", "cancelled"})
LOOKS = {
    "succeeded": ("✓", "green"),
    "warning": ("!", "yellow"),
    "forced": ("!", "yellow"),
    "skipped": ("-", "bright_black"),
    "failed": ("✗", "red"),
    "blocked": ("⊘", "bright_black"),
    "cancelled": ("⊘", "magenta"),
    "running": ("▶", "cyan"),
    "stopping": ("■", "magenta"),
    "unreachable": ("?", "red"),
    "retrying": ("↻", "yellow"),
    "waiting": ("…", "blue"),
    "queued": ("…", "blue"),
    "held": ("‖", "magenta"),
    "paused": ("‖", "magenta"),
    "pending": ("·", "bright_black"),
}
MOST_NODES = 200  # past this, `status` leaves out what is pending or went well


def plain(value: object) -> str:
    """On one line, with nothing that a terminal would obey."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def state(word: str) -> str:
    return click.style(word, fg=LOOKS[word][1]) if word in LOOKS else word


def _width(cell: str) -> int:
    text = click.unstyle(cell) if "\x1b" in cell else cell
    return len(text) if text.isascii() else sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "", indent: str = "") -> Iterator[str]:
    """A cell that is the word for a state gets its colour."""
    cells = [[state(plain(cell)) for cell in row] for row in rows]
    if not cells:
        yield from [empty] if empty else []
        return
    cells = [[click.style(title, bold=True) for title in header], *cells] if header else cells
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield (
            indent
            + "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def when(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}" if time else ""


def due(time: str | None) -> str:
    """With its offset, since a plan may be written for another zone."""
    return f"{when(time)}{time[-6:]}" if time else ""


def seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def took(thing: Json) -> str:
    """So far, if it has not ended."""
    if not thing["started_at"]:
        return ""
    end = seconds(thing["ended_at"]) if thing["ended_at"] else datetime.now().timestamp()
    return format_duration(max(end - seconds(thing["started_at"]), 0))


def reason(node: Json) -> str:
    """Unless it goes without saying."""
    return "" if node["reason"] == "exit 0" else plain(node["reason"])


def label(node: Json) -> str:
    return ": ".join(plain(node[key]) for key in ("title", "description") if node.get(key))


def because(node: Json) -> str:
    """The reason, to follow the state on one line."""
    words = reason(node)
    return (
        words.removeprefix(node["state"])
        if words.startswith("waiting ") and node["state"] == "waiting"
        else words and f": {words}"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counted(states: dict[str, int]) -> str:
    return ", ".join(f"{states[word]:,} {state(word)}" for word in LOOKS if states.get(word))


def depths(nodes: Sequence[Json]) -> dict[str, int]:
    found: dict[str, int] = {}
    for node in nodes:
        found[node["name"]] = found[node["parent"]] + 1 if node["parent"] is not None else 0
    return found


def headline(run: Json) -> str:
    line = f"Run {run['run']} of {run['plan']} for {run['rundate']}: {state(run['state'])}"
    if run["started_at"]:
        line += f" {'in' if run['ended_at'] else 'for'} {took(run)}"
    if run["expected_end"]:
        line += f", expected to end at {when(run['expected_end'])}"
    return line + (
        f" ({shortened(run['reason'])})"
        if run["reason"] and (not run["started_at"] or run["state"] == "queued")
        else ""
    )


def lateness(run: Json) -> str:
    at_risk = [name for name in run["at_risk"] if name not in run["late"] and not run["ended_at"]]
    return "; ".join(
        f"{word}: {', '.join(names)}" for word, names in (("LATE", run["late"]), ("at risk", at_risk)) if names
    )


def run_tree(run: Json, verbose: bool) -> Iterator[str]:
    yield from filter(None, [headline(run), lateness(run)])
    nodes, depth = run["nodes"], depths(run["nodes"])
    shown = nodes
    if len(nodes) > MOST_NODES and not verbose:
        usual = ("pending", "succeeded", "skipped", "blocked", "cancelled", "waiting")
        odd = [node for node in nodes if node["state"] not in usual or not depth[node["name"]]]
        names = {node["name"] for node in [*odd, *(node for node in nodes if node["state"] == "waiting")][:MOST_NODES]}
        shown = [node for node in nodes if node["name"] in names]
    rows: list[Sequence[object]] = []
    for node in shown:
        indent = "  " * depth[node["name"]]
        retry = f"; again at {when(node['retry_at'])}" if node["retry_at"] else ""
        attempts = node["attempt_count"] or ""
        rows.append(
            (
                indent + node["name"],
                node["state"],
                attempts,
                when(node["started_at"])[11:],
                took(node),
                reason(node) + retry or label(node),
            )
        )
        for each in node["attempts"] if verbose else ():
            facts = [each["outcome"], None if each["exit_code"] is None else f"exit {each['exit_code']}", each["agent"]]
            rows.append(
                (
                    f"{indent}  #{each['number']}",
                    "",
                    "",
                    when(each["started_at"])[11:],
                    took(each),
                    ", ".join(filter(None, facts)),
                )
            )
    yield from table(("NODE", "STATE", "TRIES", "STARTED", "TOOK", "REASON"), rows)
    if len(shown) < len(nodes):
        yield f"Of {len(nodes):,} nodes: {counted(Counter(node['state'] for node in nodes))}. --verbose shows them all."


def run_report(summary: Json) -> Iterator[str]:
    for failure in summary["failures"]:
        yield f"\n{state('failed')}: {click.style(failure['name'], bold=True)}: {plain(failure['reason'])}"
        more = failure["blocked_count"] - len(failure["blocked"])
        facts = {
            "what": label(failure) or None,
            "at": shortened(f"{failure['file']}:{failure['line']}"),
            "command": failure["command"],
            "agent": failure["agent"],
            "exit code": failure["exit_code"],
            "attempts": failure["attempt_count"] or None,
            "blocked": ", ".join(failure["blocked"]) + (f" and {more:,} more" if more else "") or None,
            "see": failure["child_run"] and f"wloadctl why {failure['child_run']}",
        }
        yield from table((), [row for row in facts.items() if row[1] is not None], indent="  ")
        yield from (f"  | {line}" for line in failure["output"])
    if (more := summary["failure_count"] - len(summary["failures"])) > 0:
        yield f"\n... and {count(more, 'more failure')}; see `wloadctl status {summary['run']}`"
    if summary["failures"] or summary["warnings"]:
        yield ""
    for node in summary["warnings"]:
        yield f"{state(node['state'])}: {node['name']}: {plain(node['reason'])}"
    yield f"{headline(summary)} ({counted(summary['counts'])})"
    if summary["state"] in ("failed", "cancelled"):
        yield f"To go on from there: wloadctl resume {summary['run']}"
        load = "" if summary["trigger"] == "file" else "`load` it and "
        yield f"If you mend the plan itself, {load}resume with --latest-plan"


def preview(result: Json) -> Iterator[str]:
    yield from (f"would stop {name}" for name in result["would_stop"])
    for node in result["would_run"]:
        yield f"would run {node['name']}" + (f", if {plain(node['if'])}" if node["if"] else "")
    if not result["would_run"] and not result["would_stop"]:
        yield "nothing would run"
