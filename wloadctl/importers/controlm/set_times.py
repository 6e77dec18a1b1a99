"""Carries a cyclic job that runs at set times. It becomes a group, which has its days and awaits its conditions.

    NAME-times
        NAME, NAME-1200, …    a job for each time, which is skipped if it cannot start within the tolerance
        NAME-missed           ends with a warning if a time was skipped, and fails if also none passed
        NAME-ok               adds the job's conditions, as soon as one time has passed

A time waits for the one before it by its `condition`. With `lean` a failure would stop the later times, and with
`runif` a repair of that failure would run them again.
"""

from copy import deepcopy

from wloadctl.importers.controlm.clock import DAY, Clock, cycle_type
from wloadctl.importers.controlm.conditions import is_deletion
from wloadctl.importers.controlm.export import Entry, number
from wloadctl.importers.controlm.gates import gate
from wloadctl.importers.controlm.logic import ALWAYS, NEVER, Test, all_of, any_of, opposite, require_expression
from wloadctl.importers.controlm.node import Folder, Node, has_ended, state_in
from wloadctl.importers.draft import Draft
from wloadctl.importers.text import Untranslatable

# What each time has for itself. The rest of the job stays with the group.
_ATTRIBUTES = (
    "TASKTYPE",
    "APPL_TYPE",
    "CMDLINE",
    "MEMLIB",
    "MEMNAME",
    "USE_INSTREAM_JCL",
    "INSTREAM_JCL",
    "MAXRERUN",
    "INTERVAL",
)
_CHILDREN = ("ON", "QUANTITATIVE", "CONTROL", "SHOUT")


def split(job: Node, clock: Clock) -> None:
    """Makes a group of a job that has set times, and leaves any other as it is."""
    entry = job.entry
    if not (job.is_job and entry.flag("CYCLIC") and cycle_type(entry) == "S"):
        return
    entry.taken["CYCLIC"] = "0"
    try:
        windows = _windows(job, clock)
    except Untranslatable as problem:
        job.problems.append(str(problem))
        return
    work = Entry("JOB", entry.line, children=[each for each in entry.children if each.tag in _CHILDREN])
    for name in _ATTRIBUTES:
        entry.take(name)
        work.attributes[name] = entry.taken.pop(name, "")
    adds = [each for each in entry.children if each.tag == "OUTCOND" and not is_deletion(each)]
    entry.children = [each for each in entry.children if each not in (*work.children, *adds)]
    for place, (time, window) in enumerate(windows.items()):
        _add_part(job, deepcopy(work), f"-{clock.text(time, '')}" if place else "").set_time = window
    if adds:
        _add_part(job, Entry("JOB", entry.line, {"TASKTYPE": "Dummy"}, adds), "-ok")
    entry.tag, job.draft.tag = "FOLDER", "parallel"
    job.draft.fields |= {"name": f"{job.name}-times", "maxparallel": "1"}


def _windows(job: Node, clock: Clock) -> dict[int, range]:
    """Returns each set time with the minutes in which it may start. These take the place of TIMEFROM and TIMETO."""
    entry = job.entry
    written = entry.take("CYCLIC_TIMES_SEQUENCE").split(",")
    times = sorted({clock.time(each.strip(), "CYCLIC_TIMES_SEQUENCE") for each in written})
    tolerance = number(entry.take("CYCLIC_TOLERANCE"), "CYCLIC_TOLERANCE")
    start, end = clock.limits(entry)
    if entry.take("TIMETO") == ">":
        end += tolerance
    elif end == DAY:
        end -= 1  # New Day itself belongs to the next order date
    windows = {time: range(max(time, start), min(time + tolerance, end) + 1) for time in times}
    if not any(windows.values()):
        raise Untranslatable("none of its set times lies between TIMEFROM and TIMETO")
    if outside := [clock.text(time) for time, window in windows.items() if not window]:
        job.note(f"it does not run at {', '.join(outside)}, which is not between TIMEFROM and TIMETO")
    if 0 < (reruns := number(entry.take("MAXRERUN"), "MAXRERUN")) < len(times) - 1:
        job.note(f"MAXRERUN={reruns} no longer limits at how many of its times it runs")
    entry.taken |= {"TIMEFROM": "", "TIMETO": ""}
    return {time: window for time, window in windows.items() if window}


def _add_part(job: Node, entry: Entry, suffix: str) -> Node:
    fields = {"name": job.name + suffix, "jobdesc": job.draft.fields["jobdesc"]}
    part = Node(entry, job.title, job.folder, job, Draft("sh", fields))
    job.folder.nodes.append(part)
    job.children.append(part)
    return part


def add_past_date(folder: Folder, clock: Clock) -> Test:
    """Adds a node that tells whether the run began after its order date was over. Returns the test for that."""
    name = folder.names.claim("past-date")
    folder.nodes[0].before.append(Draft("nulljob", {"name": name, "condition": clock.has_reached(DAY)}))
    return state_in(name, "succeeded")


def carry_set_times(job: Node, clock: Clock, is_past_date: Test) -> None:
    """Gives the parts of a job their order. Call it when all nodes are linked."""
    times = job.set_times
    passed = [f"getjstate('{each.name}') > 0" for each in times]
    any_passed, runs_once = any_of(*passed), bool(job.used_up)
    require_expression(any_passed, "its set times")
    if runs_once:
        job.note(f"it uses up {job.used_up[0]}, so here it runs only until one of its times has ended OK")
    if any(times[0].draft.fields.get(each) for each in ("queue", "ostr")):
        job.note("a time that has to wait for its pool or lock now starts late, whatever CYCLIC_TOLERANCE says")
    if any("cyclecount" in each.draft.fields for each in job.lineage()):
        job.note("its folder is cyclic, and a later pass of that now fails, since the set times have gone by")
    for place, each in enumerate(times):
        is_free = has_ended(times[place - 1].name) if place else ALWAYS
        is_wanted = opposite(any_of(*passed[:place])) if runs_once else ALWAYS
        has_come = clock.has_reached(each.set_time.start)
        is_in_time = any_of(
            opposite(clock.has_reached(each.set_time.stop)), is_past_date if each is times[-1] else NEVER
        )
        undecided = any_of(opposite(is_free), opposite(has_come))
        each.draft.fields["condition"] = gate(is_wanted, all_of(is_free, has_come, is_in_time), undecided)
    none_skipped = opposite(any_of(*(state_in(each.name, "skipped") for each in times)))
    missed = {
        "name": job.folder.names.claim(f"{times[0].name}-missed"),
        "jobdesc": "Gives up at once if a set time was missed. That is a warning if another time passed.",
        "lean": ", ".join(each.name for each in times),
        "runif": "always",
        "condition": gate(ALWAYS, any_passed if runs_once else none_skipped, undecided=ALWAYS),
        "until": "0s",
        "ignoreerr": str(any_passed),
    }
    times[-1].after.append(Draft("nulljob", missed))
    if not (adder := job.children[-1]).set_time:
        _wait_for_a_pass(adder, any_passed, missed["name"])


def _wait_for_a_pass(adder: Node, any_passed: Test, last: str) -> None:
    """Has a node go on as soon as one time has passed, which `lean` cannot do: it waits for all of them.

    So it leans on a group that is skipped when one passes. If none does, the group runs and waits for the last node of
    the job, whose failure then blocks what follows until it is repaired.
    """
    names, none_passed = adder.folder.names, opposite(any_passed)
    fields = {"name": names.claim(f"{adder.name}-wait"), "condition": gate(none_passed, has_ended(last), ALWAYS)}
    repair = Draft("nulljob", {"name": names.claim(f"{adder.name}-repair"), "lean": last})
    adder.before.append(Draft("serial", fields, [repair]))
    adder.draft.fields["lean"] = fields["name"]
