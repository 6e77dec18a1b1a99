"""Which repair a run or a node allows. The engine refuses by these rules, and `why`, alerts and pages offer by them.

Each rule returns the words of its refusal, or None if the repair is allowed.
"""

from collections.abc import Callable, Collection, Mapping

from wloadctl.contract.actions import Action, Verb, repairs_on
from wloadctl.contract.states import PASSED, RUN_PASSED, Awaiting, Halt, RunState, State, in_words
from wloadctl.engine.approvals.outstanding import guards_in, unmet_guard, why_not_by_itself
from wloadctl.engine.nodes.needs import followers_of
from wloadctl.engine.nodes.reset import busy_among, to_resume, turns_again
from wloadctl.engine.results.dependencies import stale_dependencies
from wloadctl.engine.results.outdated import outdated_nodes
from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def refusal_of(run: Run, verb: Verb, node: Node | None) -> str | None:
    """Applies the rule of a repair to a node, or with no node to the whole run."""
    if verb not in _repairs_of(node):
        return f"{verb} is not something to do to a {'run' if node is None else 'node'}"
    if (refusal := why_not_by_itself(run)) and (verb in (Verb.PASS, Verb.SKIP) or goes_back(run, verb, node)):
        return refusal
    return _RUN_RULES[verb](run) if node is None else _NODE_RULES[verb](run, node)


def _repairs_of(node: Node | None) -> list[Verb]:
    return repairs_on("run" if node is None else "node")


def allowed_repairs(run: Run, node: Node | None = None) -> list[Verb]:
    """The repairs that the node allows now, or with no node those of the whole run. Some may need `force`."""
    return [verb for verb in _repairs_of(node) if refusal_of(run, verb, node) is None]


def is_allowed(run: Run, action: Action) -> bool:
    """Whether an action on this run would be taken. One that is no repair always is."""
    node = None if action.node is None else run.node(action.node)
    if replacement_of(run) and goes_back(run, action.verb, node):
        return False
    return action.verb not in _repairs_of(node) or refusal_of(run, action.verb, node) is None


def replacement_of(run: Run) -> int | None:
    """The run that has replaced this one. An earlier run to which it only gave its place back has not."""
    later = run.record.replaced_by
    return later if later and (later > run.number or run.has_worked) else None


def goes_back(run: Run, verb: Verb, node: Node | None) -> bool:
    """Whether a repair takes up work that had ended. In a run that has been replaced, that needs `force`."""
    if verb is Verb.RESUME:
        return not (run.record.active and (run.record.paused or not to_resume(run)))
    return verb is Verb.RERUN or (verb is Verb.PASS and node is not None and run[node].ended)


def asks_for_work(run: Run, verb: Verb, node: Node | None) -> bool:
    """Whether a repair has a part in what runs next, so that whoever makes it may not approve that."""
    if verb is Verb.RESUME:
        return goes_back(run, verb, node)
    return verb not in (Verb.PAUSE, Verb.HOLD, Verb.ACK, Verb.APPROVE, Verb.REJECT)


def repair_actions(run: Run, node: Node | None, reason: str = "done by hand") -> tuple[Action, ...]:
    """What may be done about a failure: first the way to run it again, then the way to go on without it."""
    number, offers = run.number, []
    if not run.record.active:
        offers.append(Action(Verb.RESUME, number, latest_plan=bool(run.plan.problem)))
    elif node:
        offers.append(Action(Verb.RERUN, number, node.name))
    if node:
        offers.append(Action(Verb.PASS, number, node.name, reason=reason))
    return tuple(offer for offer in offers if is_allowed(run, offer))


def refresh_actions(run: Run) -> tuple[Action, ...]:
    """What may be done about caveats: run all that rests on old work again, or say that it may stay as it is."""
    nodes = [each.node or run.root for each in stale_dependencies(run)] + outdated_nodes(run)
    covered = {*run.tree.downstream(nodes), *(below for node in nodes for below in run.tree.subtree(node)[1:])}
    offers = [
        Action(Verb.RERUN, run.number, node.name, downstream=True)
        for node in dict.fromkeys(nodes)
        if node not in covered
    ]
    offers.append(Action(Verb.ACK, run.number, reason="it may stay as it is"))
    return tuple(offer for offer in offers if is_allowed(run, offer))


# Of a run.


def _resume(run: Run) -> str | None:
    record = run.record
    if record.state in RUN_PASSED:
        return f"run {run.number} ended {record.state}, so there is nothing to resume; `rerun` repeats a node"
    if not record.active or record.paused:
        return None
    if not (failed := to_resume(run)):
        return f"run {run.number} is {record.state}, and has no failed job to start again"
    return busy_among(run, turns_again(run, failed))


def _pause(run: Run) -> str | None:
    if run.record.active and run.record.paused:
        return f"run {run.number} is already paused; `wloadctl resume {run.number}` lets it go on"
    if run.is_being_cancelled:
        return f"run {run.number} is being cancelled, and a pause would keep it from cleaning up"
    return _cancel(run)


def _cancel(run: Run) -> str | None:
    return None if run.record.active else f"run {run.number} has already ended {run.record.state}"


def _release_run(run: Run) -> str | None:
    if run.record.state is not RunState.QUEUED:
        return f"run {run.number} {in_words(run.record.shown)}, not queued; to release a node, name it"
    return None


def _acknowledge(run: Run) -> str | None:
    if run.record.caveats:
        return None
    if run.record.state is not RunState.FAILED:
        return f"run {run.number} {in_words(run.record.shown)}; only a failure or a caveat needs to be acknowledged"
    return f"run {run.number} has been acknowledged already" if run.record.acknowledged_at else None


_RUN_RULES: Mapping[Verb, Callable[[Run], str | None]] = {
    Verb.RESUME: _resume,
    Verb.PAUSE: _pause,
    Verb.CANCEL: _cancel,
    Verb.RELEASE: _release_run,
    Verb.ACK: _acknowledge,
}


# Of a node.


def _kill(run: Run, node: Node) -> str | None:
    record = run[node]
    if record.ended or record.state is State.PENDING:
        return f"{node.name} {in_words(record.shown)}, so there is nothing to kill{_instead(run, node)}"
    return None


def _hold(run: Run, node: Node) -> str | None:
    record, halted = run[node], run.halt_on(node)
    if record.shown in PASSED or record.held:
        return f"{node.name} is already {'held' if record.held else record.shown}"
    if halted and halted[1] is not Halt.RESTART:
        return f"{node.name} is being stopped"
    if run.is_being_cancelled:
        return f"run {run.number} is being cancelled, and a hold would keep it from cleaning up"
    if node.is_job and node in run.live:
        return f"{node.name} has already started; `wloadctl kill` stops it, or hold what follows it"
    return None


def _release(run: Run, node: Node) -> str | None:
    record = run[node]
    will_be_held = node.has(attr.AUTORUN) and not (record.ended or record.released or record.cycle)
    if record.held or will_be_held or record.awaiting is Awaiting.TIME:
        return None
    if guard := unmet_guard(run, node):
        return _no_way_round(guard)
    holder = run.nearest_held(node)
    return f"{node.name} is not held" + (f"; release {holder.name}, which is" if holder else "")


def _skip(run: Run, node: Node) -> str | None:
    record = run[node]
    if guard := next(guards_in(run, node), None):  # even if it has passed, since a skip outlasts a rerun
        return _no_way_round(guard)
    has_started = any(run[each].attempts and run[each].cycle and not each.is_watch for each in run.tree.subtree(node))
    if has_started or record.shown in PASSED or record.state is State.FAILED:
        return f"{node.name} {in_words(record.shown)}, and skip is for what has not started{_instead(run, node)}"
    return None


def _pass(run: Run, node: Node) -> str | None:
    record = run[node]
    if record.shown in PASSED or record.state is State.BLOCKED:
        return f"{node.name} {in_words(record.shown)}{_instead(run, node)}"
    if guard := unmet_guard(run, node):
        return _no_way_round(guard)
    if busy := next((each for each in run.live_below(node) if not each.is_watch), None):
        return f"{busy.name} is {run[busy].shown}; wait for it, or kill it first"
    if done := next((each for each in node.lineage() if run[each].state in PASSED), None):
        return f"{done.name}, which holds {node.name}, has already passed; `rerun` repeats a node"
    if has_had_no_turn(run, node):
        return None
    return busy_among(run, turns_again(run, blocked_by(run, node)) + followers_of(run, [node]))


def _rerun(run: Run, node: Node) -> str | None:
    record = run[node]
    if not record.override and (not record.ended or record.state is State.BLOCKED):
        return f"{node.name} {in_words(record.shown)}{_instead(run, node)}"
    if shut := shut_group(run, node):
        return f"{node.name} is inside {shut.name}, which ended {run[shut].state} as a whole; rerun that"
    if loop := next((each for each in node.lineage() if run[each].awaiting is Awaiting.NEXT_ITERATION), None):
        return f"{loop.name} is between two passes, and its next pass runs {node.name} in any case"
    if run.is_left_out(node):
        return f"run {run.number} is partial, and leaves {node.name} out; trigger another run for it"
    if run.plan.problem:
        return f"{run.plan.problem}; `load` it, and `resume {run.number} --latest-plan`"
    again = run.tree.subtree(node)
    return busy_among(run, again + turns_again(run, again + blocked_by(run, node)))


def _no_way_round(guard: Node) -> str:
    return f"{guard.name} needs an approval, which only `approve` gives; `reject` fails it"


def _decide(run: Run, node: Node) -> str | None:
    if not node.has(attr.APPROVERS):
        guards = node.guards()
        return f"{node.name} has no approvers" + (f"; name {guards[0].name}, which holds it" if guards else "")
    if run[node].awaiting is not Awaiting.APPROVAL:
        return f"{node.name} {in_words(run[node].shown)}, and does not wait for an approval"
    halted = run.halt_on(node)
    is_asked_in_vain = halted and halted[1] is not Halt.RESTART and run[node].state is not State.RUNNING
    return f"{node.name} is being stopped" if is_asked_in_vain else None  # a group may have yet to clean up


_NODE_RULES: Mapping[Verb, Callable[[Run, Node], str | None]] = {
    Verb.RERUN: _rerun,
    Verb.PASS: _pass,
    Verb.SKIP: _skip,
    Verb.HOLD: _hold,
    Verb.RELEASE: _release,
    Verb.KILL: _kill,
    Verb.APPROVE: _decide,
    Verb.REJECT: _decide,
}


def has_had_no_turn(run: Run, node: Node) -> bool:
    record = run[node]
    return record.state is State.PENDING or (record.state is State.CANCELLED and not record.cycle)


def shut_group(run: Run, node: Node, reopened: Collection[Node] = ()) -> Node | None:
    """The outermost group around the node that ended without running its children, unless it is to be reopened."""
    if not node.parent:
        return None
    shut = None
    for group in node.parent.lineage():
        record = run[group]
        if record.ended and record.state is not State.BLOCKED and (not record.cycle or record.state is State.FORCED):
            shut = group
    return None if shut in reopened else shut


def blocked_by(run: Run, node: Node) -> list[Node]:
    """The nodes that may go on once this one passes. Each is blocked again if something else stands in its way."""
    around = set(node.lineage())
    return [
        each
        for each in run.tree.downstream([node])
        if run[each].state is State.BLOCKED
        and not node.contains(each)
        and not shut_group(run, each)
        and not any(run[group].state in PASSED for group in each.lineage() if group not in around)
    ]


def _instead(run: Run, node: Node) -> str:
    state = run[node].shown
    if state is State.BLOCKED:
        return f"; `wloadctl why {run.number}` names what failed, which is the node to rerun or pass"
    if state in (State.PENDING, State.HELD):
        return "; it has not started: `skip` and `hold` keep it from doing so"
    if state in PASSED:
        return "; `rerun` runs it again"
    return "; `rerun` runs it again, and `pass` lets the run go on" if run[node].ended else "; `kill` stops it"
