"""The lines that tell of a rehearsal of many runs."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wloadctl.cli import text
from wloadctl.cli.run_text import particulars, stands_for
from wloadctl.contract.deadlines import JudgedDeadlineJson
from wloadctl.contract.estates import LOST, HeldUpJson, SimulatedEstateJson
from wloadctl.contract.simulations import NotRunJson, SimulatedRunJson
from wloadctl.times import format_duration
from wloadctl.wording import counted, some_of

_MOST_NAMED = 20


def not_run_lines(found: Sequence[NotRunJson]) -> Iterator[str]:
    return (f"{each['plan']}: {each['result']} for {counted(each['count'], 'due time')}" for each in found)


def cut_short_note(time: str) -> str:
    return f"it stops at {text.when(time)}, after too many runs or an endless wait"


def estate_lines(found: SimulatedEstateJson, passes: bool) -> Iterator[str]:
    runs = found["runs"]
    header = "RUN", "PLAN", "DATE", "STARTS", "ENDS", "STATE", ""
    yield from text.table(header, map(_run_row, runs), "Nothing is due.")
    if found["missed_deadlines"]:
        yield "\nDeadlines missed:"
        header = "PLAN", "NODE", "DATE", "DUE TIME", "DEADLINE", "PASSES", "LATE BY"
        yield from text.table(header, map(_deadline_row, found["missed_deadlines"]))
    if found["held_up"]:
        yield "\nHeld up by --fail:"
        yield from text.table(
            ("PLAN", "DATE", "WOULD HAVE ENDED", "ENDS", "HELD UP", ""), map(_held_up_row, found["held_up"])
        )
    yield ""
    yield from (f"{run['plan']}@{run['rundate']} fails: {text.plain(why)}" for run in runs for why in run["causes"])
    yield from (f"never ends: {text.plain(line)}" for line in found["never_ends"])
    yield from not_run_lines(found["not_run"])
    yield from (f"note: {text.plain(line)}" for line in _notes(found))
    counts = text.state_counts(Counter(run["state"] for run in runs))
    verdict = "passes" if passes else "does not pass"
    missed = counted(len(found["missed_deadlines"]), "deadline")
    if lost := sum(each["count"] for each in found["not_run"] if each["result"] in LOST):
        missed += f" and {counted(lost, 'due time')}"
    yield f"The rehearsal {verdict}: {counted(len(runs), 'run')}{counts and f' ({counts})'}, and {missed} missed"


def _notes(found: SimulatedEstateJson) -> Iterator[str]:
    yield from found["assumed"]
    yield from found["notes"]
    if guessed := sorted({run["plan"] for run in found["runs"] if run["guessed"]}):
        yield f"durations are guessed, for want of history, in {some_of(guessed, _MOST_NAMED)}"
    if found["idle_plans"]:
        yield f"nothing starts {some_of(found['idle_plans'], _MOST_NAMED)} on these days"
    if found["cut_short_at"]:
        yield cut_short_note(found["cut_short_at"])


def _run_row(run: SimulatedRunJson) -> list[object]:
    times = text.due(run["started_at"]), text.due(run["ended_at"]) or "never"
    return [run["run"], run["plan"], stands_for(run), *times, run["state"], particulars(run)]


def _deadline_row(missed: JudgedDeadlineJson) -> list[object]:
    late_by = format_duration(None if missed["margin"] is None else -missed["margin"])
    times = text.when(missed["duetime"])[11:], text.when(missed["deadline"]), text.when(missed["passed_at"]) or "never"
    return [missed["plan"], missed["node"], missed["rundate"], *times, late_by]


def _held_up_row(held: HeldUpJson) -> list[object]:
    if held["delay"] is not None:
        effect = f"by {format_duration(held['delay'])}" if held["delay"] else f"it ends {held['state']}"
    elif held["run"]:
        effect = f"until somebody acts: {held['state'] if held['ended_at'] else 'it waits'}"
    else:
        effect = "it has no run"
    times = text.when(held["would_have_ended_at"]), text.when(held["ended_at"]) or "never"
    return [held["plan"], stands_for(held), *times, effect, particulars(held)]
