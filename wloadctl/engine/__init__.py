"""Every decision about runs, as a state machine with no clock, database, process or socket.

`Engine.apply(command)` is the only way in, and this module is the only one that code outside may import. Most commands
only note what happened, and put the subjects concerned on an agenda. `Step` then looks at each subject, which is a
node, a run, a backfill or a plan, and does whatever its state now allows. That puts further subjects on the agenda.
What changed and what is to be done come out together as `Changes`, to be stored first and acted on second.

Looking at a subject is always harmless, because it depends on the subject's state and never on why it was woken. So a
step may stop anywhere, and to recover from a crash is to load the stored records and look at everything once.

    commands, changes   what goes in, and what comes out
    records, run        what is stored, and one run's view of it
    partition           the piece of work that a run is for; `run_classes` says which runs may count for one
    world               all state, and the functions that move a node and a run
    agenda, topics      the one kind of wait, and what can be waited for
    transitions         the legal moves; `invariants` is what holds between them
    stepping            one turn; `hooks` are where a simulation looks into it
    nodes/              what every node goes through: needs, gate, attempts, retries, loops, and going round again
    kinds/              what each kind of node does
    triggers/           how runs come about: schedules, arrivals and requests
    runs/               a run's life: admission, its start and its end
    backfills/          many runs as one thing: which they are, how they are steered, and how they end
    results/            which run counts for a partition, what a waitfor requires, and what is stale
    approvals/          what waits for a person's approval, who may give it, and what withdraws it
    repairs/            what an operator may do to a run
    resources/          who gets slots, locks and agents
    analysis/           why, the critical path, simulation and dry runs

What is imported here is public. That is every command and every record, so a new one needs no line in this file.
"""

from wloadctl.engine.analysis.blank_past import BlankPast
from wloadctl.engine.analysis.critical import Trail, critical_path
from wloadctl.engine.analysis.estate import EstateSimulation
from wloadctl.engine.analysis.inspector import Inspector
from wloadctl.engine.analysis.pretences import LetStart, MarkStale
from wloadctl.engine.analysis.preview import Preview, Rehearsal
from wloadctl.engine.analysis.scenario import Delivery, Moment, Ruling, Scenario, Script, Selector
from wloadctl.engine.analysis.simulation import MAX_RUNS, Simulation
from wloadctl.engine.approvals.evidence import decisions
from wloadctl.engine.backfills.creating import Choices, Made
from wloadctl.engine.backfills.ranges import backfill_range
from wloadctl.engine.backfills.steering import Options, Steered
from wloadctl.engine.changes import (
    Adopt,
    Changes,
    Connect,
    Decision,
    Fetch,
    Forget,
    NodeRef,
    Start,
    Stop,
    Watch,
    Watcher,
)
from wloadctl.engine.commands import *
from wloadctl.engine.engine import Engine, Snapshot
from wloadctl.engine.kinds.launching import log_encoding
from wloadctl.engine.nodes.handlers import is_caught, is_handler
from wloadctl.engine.nodes.kind import Cause
from wloadctl.engine.partition import Partition, Span, partition_state
from wloadctl.engine.records import *
from wloadctl.engine.repairs.rules import allowed_repairs, repair_actions
from wloadctl.engine.results.listing import lacking_among, list_partitions
from wloadctl.engine.run import EndedRun, Run, folder_of
from wloadctl.engine.run_classes import RIGHTS
from wloadctl.engine.runs.deadlines import Deadline
from wloadctl.engine.site import History, Holder, Host, LastOutputs, Order, Queue, SecretRule, Site
from wloadctl.engine.triggers.arrivals import count_new, watch_of
from wloadctl.engine.triggers.calendars import calendar_advice, year_lacking
from wloadctl.engine.triggers.due_times import DueTimes
from wloadctl.engine.triggers.loading import Loaded
from wloadctl.engine.triggers.requests import Part
from wloadctl.engine.world import no_backfill, not_loaded
