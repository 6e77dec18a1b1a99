"""Sorts the morning report by plan. A plan is named once, in the first section that applies, with all that it has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wloadctl.contract.backfills import ListedBackfillJson
from wloadctl.contract.overview import ListedRunJson, OverdueJson, OverviewJson
from wloadctl.contract.plans import DisabledJson, ListedPlanJson
from wloadctl.contract.states import Activity, RunState
from wloadctl.web.rendering import shown_state

MOST_RUNS = 3  # of one plan in one list


@dataclass
class PlanTonight:
    name: str
    plan: ListedPlanJson | None  # None if it is not loaded
    runs: dict[int, ListedRunJson] = field(default_factory=dict)
    more: Counter[str] = field(default_factory=Counter)  # by list, the runs that are left out
    overdue: list[OverdueJson] = field(default_factory=list)
    backfills: list[ListedBackfillJson] = field(default_factory=list)
    disabled: list[DisabledJson] = field(default_factory=list)
    sections: set[str] = field(default_factory=set)  # all that apply


class Tonight:
    def __init__(
        self,
        report: OverviewJson,
        plans: Sequence[ListedPlanJson],
        disabled: Sequence[DisabledJson],
        activities: Mapping[int, str],
    ) -> None:
        self._activities = activities
        self._plans = {plan["plan"]: PlanTonight(plan["plan"], plan) for plan in plans}
        for name in ("failed", "stale", "running", "queued", "warning"):
            self._add_runs(name, report[name])
        for key, counts in report["more"].items():
            if key == "next":
                continue
            for plan, count in counts.items():
                self._of(plan).more[key] += count
                self._of(plan).sections.add("unlisted")
        for overdue in (*report["missed"], *report["held"], *report["waiting"]):
            self._of(overdue["plan"]).overdue.append(overdue)
            self._of(overdue["plan"]).sections.add("waiting" if overdue["result"] == "waiting" else "attention")
        for backfill in report["backfills"]:
            if backfill["needs_person"] or not backfill["ended_at"]:
                self._of(backfill["plan"]).backfills.append(backfill)
                self._of(backfill["plan"]).sections.add("attention" if backfill["needs_person"] else "working")
        for aside in report["set_aside"]:
            self._of(aside["plan"]).sections.add("attention")
        for off in disabled:
            self._of(off["plan"]).disabled.append(off)
            self._of(off["plan"]).sections.add("disabled")
        order = ("attention", "warnings", "working", "waiting", "disabled", "unlisted", "quiet")
        self.sections: dict[str, list[PlanTonight]] = {name: [] for name in order}
        for each in self._plans.values():
            self.sections[min(each.sections, key=order.index, default="quiet")].append(each)
        self.sections["quiet"].sort(key=lambda each: (each.plan and each.plan["next_due_at"]) or "never")

    def activity(self, run: ListedRunJson) -> str:
        """What a running run is doing. Of any other, its state."""
        return self._activities.get(run["run"], run["state"]) if run["state"] == RunState.RUNNING else shown_state(run)

    def is_working(self, run: ListedRunJson) -> bool:
        return self._activities.get(run["run"]) == Activity.RUNNING

    def _of(self, name: str) -> PlanTonight:
        return self._plans.setdefault(name, PlanTonight(name, None))

    def _add_runs(self, listing: str, runs: Sequence[ListedRunJson]) -> None:
        shown: Counter[str] = Counter()
        for run in sorted(runs, key=lambda run: (not run["needs_person"], not self.is_working(run))):
            plan = self._of(run["plan"])
            usual = "warnings" if listing == "warning" else "working" if self.is_working(run) else "waiting"
            plan.sections.add("attention" if run["needs_person"] else usual)
            shown[plan.name] += 1
            if shown[plan.name] <= MOST_RUNS:
                plan.runs.setdefault(run["run"], run)
            else:
                plan.more[listing] += 1
