"""The folder in which a run's jobs start on the daemon's host."""

import os

from wloadctl.engine.run import Run
from wloadctl.engine.world import World


def fix_folder(world: World, run: Run) -> str:
    """Returns the folder of the run's plan. The first call resolves its links, and the run then keeps the answer.

    So a `current` link that moves cannot give one run the scripts of two releases. A plan that has code gets its
    scripts from that, and keeps the path as it was written.
    """
    written = os.path.dirname(run.plan.source.path)
    if not run.record.real_folder and not run.plan.source.code and (real := world.site.real_path(written)):
        world.edit_run(run).real_folder = real
    return run.record.real_folder or written
