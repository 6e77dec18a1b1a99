"""Whether a run for a chosen date stores variables after all: it does in place of a run that would have, and failed."""

from wloadctl.contract.states import RUN_PASSED
from wloadctl.engine.records import RunRecord
from wloadctl.engine.results import partitions
from wloadctl.engine.run import Run
from wloadctl.engine.world import World


def take_over(world: World, record: RunRecord, replacing: Run | None) -> None:
    """Decides that for a new run, before it takes its place.

    It keeps the values that the failed run went by, so that it stores none that has moved since.
    """
    if record.persists_variables or not record.may.be_current:
        return
    held = partitions.of_run(world, record)
    if not (old := replacing or (held and world.find_if_kept(held.run))):
        parent = world.runs.get(record.parent or 0)  # which replaces a run that may have failed before it called this
        record.stores_in_place = bool(parent and parent.record.stores_in_place and not held and _is_last(world, record))
    elif old.record.persists_variables and old.record.state not in RUN_PASSED:
        record.stores_in_place = old.record.started_at is not None or _is_last(world, record)
        baseline = old.record.given | old.record.stored_baseline | (old.record.moved_on_from or {})
        record.stored_baseline = {name: value for name, value in baseline.items() if name not in record.given}
    record.persists_variables = record.stores_in_place


def _is_last(world: World, record: RunRecord) -> bool:
    """Whether no later period has had a run, which might have moved the values on."""
    return not partitions.neighbours(world, record.plan, record.period, 1)
