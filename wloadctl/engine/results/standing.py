"""Which runs stand for a date or a due time of their plan, and whether they have passed."""

from collections import defaultdict

from wloadctl.engine.site import Standing
from wloadctl.engine.world import World


class Standings:
    """The runs that count for one plan on one date, stored or not."""

    def __init__(self, world: World, plan: str, rundate: str, node: str | None = None) -> None:
        found = {each.number: each for each in world.history.standing(plan, rundate, node)}
        for whole in world.history.standing(plan, rundate, None) if node else ():
            if whole.number in found and found[whole.number].has_passed and not whole.has_passed:
                world.find_if_kept(whole.number)  # only its tree tells whether the node is in a loop that failed
        for run in world.runs_of[plan].by_date.between(rundate, rundate):
            if run.record.counts_for_its_plan:
                found[run.number] = Standing.of(run, node)
        self._by_slot: defaultdict[float, list[Standing]] = defaultdict(list)
        for number in sorted(found):
            for slot in {0.0, found[number].slot}:
                self._by_slot[slot].append(found[number])

    def latest(self, slot: float) -> list[Standing]:
        """The runs for a due time, or with 0 for the date, that no later one has replaced.

        Runs with different parameters do different work, as for different files, so they do not replace each other.
        """
        kept: dict[frozenset[tuple[str, str]], Standing] = {}
        for each in self._by_slot[slot]:
            if not each.parameters:
                kept.clear()
            kept.pop(frozenset(), None)
            kept[frozenset((each.parameters or {}).items())] = each
        return list(kept.values())

    def stands(self, number: int, slot: float) -> bool:
        """Whether that run counts, and no later one has replaced it."""
        return any(each.number == number for each in self.latest(slot))
