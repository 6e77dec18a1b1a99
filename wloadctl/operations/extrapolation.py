"""When a backfill's runs will end. Of a large one the first are rehearsed, and the rest taken to keep that pace."""

from collections.abc import Mapping, Sequence

from wloadctl.operations.context import AppContext

REHEARSED = 200  # runs


def expected_ends(
    context: AppContext, now: float, ends: Mapping[str, Sequence[float]], sizes: Mapping[str, int]
) -> dict[str, list[float]]:
    """Gives, by plan, the end of each of that many runs, from the `ends` of those that were rehearsed.

    The runs of a plan that the rehearsal has not reached are taken to follow all others, one job at a time.
    """
    found = {}
    for plan, rehearsed in ends.items():
        pace = (max(rehearsed) - now) / len(rehearsed)
        found[plan] = [*sorted(rehearsed), *(now + pace * done for done in range(len(rehearsed) + 1, sizes[plan] + 1))]
    for plan in (each for each in sizes if each not in ends):
        start, length = max(each[-1] for each in found.values()), sum(context.store.durations(plan).values())
        found[plan] = [start + length * done for done in range(1, sizes[plan] + 1)]
    return found
