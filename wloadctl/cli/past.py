"""Commands that ask about the past."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.options import dates_options, limit_option, plan_option
from wloadctl.cli.output import emit, note_if_cut, print_notes
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.contract.past import RECENT_RUNS, CostJson, Grep, JobJson, ListJobs, SlownessJson, StepJson, by_excess
from wloadctl.times import format_duration
from wloadctl.wording import counted, format_memory, some_of

_MOST_STEPS = 10
_NOTABLE = 0.02  # of a run's length


@command("jobs", "jobs '*orders*'", "jobs --slowest --from 2027-01-01 --to 2027-01-31")
@click.argument("pattern", default="*")
@plan_option
@dates_options("run date")
@click.option("--slowest", is_flag=True, help="Put those with the longest attempt first.")
@limit_option(50)
@click.option("--offset", type=int, metavar="N", default=0, help="How many to leave out.")
def jobs(
    transport: Transport,
    pattern: str,
    plan: str | None,
    first: str | None,
    last: str | None,
    slowest: bool,
    limit: int,
    offset: int,
) -> None:
    """List jobs across plans, with their failures and what they cost."""

    def row(job: JobJson) -> list[object]:
        counts = job["plan"], job["name"], job["runs"], job["failures"], job["retries"]
        durations = format_duration(job["usual_duration"]), format_duration(job["worst_duration"]), job["worst_run"]
        return [*counts, *durations, format_duration(job["usual_cpu_seconds"]), format_memory(job["peak_memory"])]

    request = ListJobs(pattern=pattern, plan=plan, first=first, last=last, slowest=slowest, limit=limit, offset=offset)
    found = transport.query(request)
    header = ("PLAN", "JOB", "RUNS", "FAILURES", "RETRIES", "USUAL", "WORST", "IN RUN", "USUAL CPU", "PEAK MEMORY")
    emit(found, lambda _: text.table(header, map(row, found), "No such job has run."))
    if not (first or last):
        print_notes([f"this is over the last {RECENT_RUNS} runs of each plan; --from and --to choose others"])
    note_if_cut(found, limit, "more jobs", lambda: f"--offset {offset + limit}")


@command("grep", "grep ORA-01555", "grep 'disk full' --plan nightly --from 2027-01-01")
@click.argument("wanted", metavar="TEXT")
@plan_option
@dates_options("run date")
@limit_option(100)
@click.option("--resume", metavar="PLACE", help="Go on from where a search stopped.")
def grep(
    transport: Transport,
    wanted: str,
    plan: str | None,
    first: str | None,
    last: str | None,
    limit: int,
    resume: str | None,
) -> None:
    """Find a text in the logs, newest first, with secrets masked."""
    found = transport.query(Grep(text=wanted, plan=plan, first=first, last=last, limit=limit, resume=resume))
    header = ("RUN", "PLAN", "JOB", "ATTEMPT", "LINE", "")
    rows = ((hit["run"], hit["plan"], hit["node"], hit["attempt"], hit["line"], hit["text"]) for hit in found["hits"])
    emit(found["hits"], lambda _: text.table(header, rows, "No log that was searched has it."))
    if found["resume"]:
        print_notes([f"not all logs have been searched; --resume {found['resume']} goes on"])


def slowness_lines(found: SlownessJson) -> Iterator[str]:
    """Words a run's slowness, with the steps that added most to it first."""
    lead = f"Run {found['run']} has taken {format_duration(found['seconds'])} since it was due"
    if found["usual"] is None:
        yield f"{lead}. No earlier run has passed, so there is nothing to compare it with."
    else:
        compared = counted(len(found["compared"]), "earlier run")
        yield f"{lead}; {format_duration(found['usual'])} is usual, over {compared}."
    least, delay = found["seconds"] * _NOTABLE, found["start_delay"]
    if delay["seconds"] - (found["usual_start_delay"] or 0) > least:
        yield f"It waited {format_duration(delay['seconds'])} to start, for {delay['cause']}."
    steps = by_excess(found)
    shown = [step for step in steps[:_MOST_STEPS] if step["excess"] > least]
    for step in shown:
        yield f"  +{format_duration(step['excess'])}  {step['node']}"
        yield from (f"      {text.plain(line)}" for line in _step_lines(step))
        if step in found["beside_path"]:
            yield "      it is not on the critical path, and kept that waiting for a slot"
        elif step["usual"] and not step["usually_critical"]:
            yield "      it is not usually on the critical path, so only what it took beyond its spare time counts"
    if others := len(steps) - len(shown):
        rest = sum(step["excess"] for step in steps[len(shown) :])
        change = f"{'added' if rest >= 0 else 'saved'} {format_duration(abs(rest))}"
        yield f"  {counted(others, 'other node')} on its critical path {change} in all; --json has each"
    path, usual = [step["node"] for step in found["path"]], found["usual_path"]
    if found["longer_path"] > least:
        added = format_duration(found["longer_path"])
        yield f"  +{added}  its path of {counted(len(path), 'step')} is longer than the usual one"
    if usual and (found["longer_path"] > least or not all(step["usually_critical"] for step in shown)):
        yield f"The critical path is {text.plain(some_of(path, _MOST_STEPS))}."
        yield f"It is usually {text.plain(some_of(usual, _MOST_STEPS))}."


def _step_lines(step: StepJson) -> Iterator[str]:
    def words(cost: CostJson) -> str:
        attempts = f" in {cost['attempts']} attempts" if cost["attempts"] > 1 else ""
        cpu = [] if cost["cpu_seconds"] is None else [f"CPU {format_duration(cost['cpu_seconds'])}"]
        memory = [] if cost["peak_memory"] is None else [f"peak memory {format_memory(cost['peak_memory'])}"]
        return ", ".join([format_duration(cost["seconds"]) + attempts, *cpu, *memory])

    for wait in step["waits"]:
        yield f"waited {format_duration(wait['seconds'])} for {wait['cause']}"
    if step["waits"] and step["usual_wait"] is not None:
        yield f"usually waits {format_duration(step['usual_wait'])}"
    yield f"waited {words(step['cost'])} for {step['awaited']}" if step["awaited"] else f"took {words(step['cost'])}"
    usually = "copies like it usually take" if step["usual_is_of_siblings"] else "usually"
    yield f"{usually} {words(step['usual'])}" if step["usual"] else "it has not run before"
    if step["child_run"]:
        yield f"`wloadctl why {step['child_run']} --slow` looks into its run"
