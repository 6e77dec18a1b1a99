"""Judges the backfills, approvals and deploys of a storm, by the ledger that their jobs and the approver wrote."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from benchmarks.storm_operator import DATES, JOBS, PAY, PLAN, PREPARE, Entry, Operator
from wloadctl.contract.states import RUN_PASSED


@dataclass
class OperatorFigures:
    backfills: int
    backfills_passed: int
    approvals: int
    deploys: int
    requests_cut_off: int  # sendings of a backfill, an approval or a load that a kill left with no answer
    started_unapproved: int  # jobs
    mixed_releases: int  # runs
    wrong_release: int  # runs
    backfills_made_twice: int
    backfills_falsely_passed: int  # with a date undone, or done twice
    backfills_falsely_failed: int  # although each of their jobs succeeded

    @property
    def clean(self) -> bool:
        return min(self.backfills, self.approvals, self.deploys) > 0 and not (
            self.started_unapproved
            or self.mixed_releases
            or self.wrong_release
            or self.backfills_made_twice
            or self.backfills_falsely_passed
            or self.backfills_falsely_failed
        )


def judge(operator: Operator, all_runs: list[dict], backfills: list[dict]) -> OperatorFigures:
    """Takes the runs and the backfills as the daemon has them at the end."""
    ledger, runs = operator.ledger, {str(run["run"]): run for run in all_runs if run["plan"] == PLAN}
    of_jobs = [entry for entry in ledger if entry.word != "approve"]
    releases = defaultdict(set)
    for entry in of_jobs:
        releases[entry.run].add(entry.release)
    work = Counter((entry.word, entry.job, date.fromisoformat(entry.rundate)) for entry in of_jobs)
    passed = [backfill for backfill in backfills if backfill["state"] in RUN_PASSED]
    excused = {run["backfill"] for run in runs.values() if not _all_succeeded(run)}
    made = Counter(backfill["first"] for backfill in backfills)
    return OperatorFigures(
        backfills=len(operator.backfills),
        backfills_passed=len(passed),
        approvals=len(operator.approved),
        deploys=operator.deploys,
        requests_cut_off=operator.cut_off,
        started_unapproved=len(_early_by_ledger(ledger) | _early_by_records(runs, operator.approver)),
        mixed_releases=sum(len(seen) > 1 for seen in releases.values()),
        wrong_release=sum(seen != {str(runs[run]["version"])} for run, seen in releases.items()),
        backfills_made_twice=sum(count > 1 for count in made.values()),
        backfills_falsely_passed=sum(not _is_done_once(backfill, work) for backfill in passed),
        backfills_falsely_failed=sum(
            backfill["state"] not in RUN_PASSED and backfill["backfill"] not in excused for backfill in backfills
        ),
    )


def _early_by_ledger(ledger: list[Entry]) -> set[tuple[str, str]]:
    """The runs and jobs that began before the approver had sent anything."""
    approved, early = set(), set()
    for entry in ledger:
        if entry.word == "approve":
            approved.add(entry.run)
        elif entry.job != PREPARE and entry.run not in approved:
            early.add((entry.run, entry.job))
    return early


def _early_by_records(runs: dict[str, dict], approver: str) -> set[tuple[str, str]]:
    """Those that began before the daemon had taken the approval, which may be some lives after its first sending."""
    early = set()
    for number, run in runs.items():
        [node] = [node for node in run["nodes"] if node["name"] == PAY]
        given = [
            datetime.fromisoformat(each["at"])
            for each in node.get("approvals", ())
            if (each["decision"], each["by"]) == ("approved", approver)
        ]
        if any(not given or datetime.fromisoformat(each["started_at"]) < min(given) for each in node["attempts"]):
            early.add((number, PAY))
    return early


def _is_done_once(backfill: dict, work: Counter) -> bool:
    dates = [date.fromisoformat(backfill["first"]) + timedelta(days) for days in range(DATES)]
    return all(work[word, job, day] == 1 for word in ("began", "done") for job in JOBS for day in dates)


def _all_succeeded(run: dict) -> bool:
    return all(node["attempts"][-1]["outcome"] == "success" for node in run["nodes"] if node["attempts"])
