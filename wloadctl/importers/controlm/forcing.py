"""Carries DOFORCEJOB, where its target is a job of the same folder that never runs by itself, or a whole folder."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.controlm.links import follower
from wloadctl.importers.controlm.logic import ALWAYS, NEVER
from wloadctl.importers.controlm.node import Condition, Folder, Node, Outcome


def carry_forcing(folders: list[Folder]) -> list[Callable[[], None]]:
    """Makes each forced job await its forcer. Returns the steps that add the flows, for when all nodes are linked."""
    by_title = {folder.nodes[0].title: folder for folder in reversed(folders)}
    nodes = [node for folder in folders for node in folder.nodes]
    forcing = {node.folder for node in nodes if node.forces}
    jobs: dict[Folder, dict[str, list[Node]]] = defaultdict(dict)  # by title
    for job in (job for folder in folders for job in folder.jobs):
        jobs[job.folder].setdefault(job.title, []).append(job)
    flows: list[Callable[[], None]] = []
    for node in nodes:
        for block, action, outcome in node.forces:
            folder, title = by_title.get(action.take("FOLDER_NAME")), action.take("NAME")
            if not folder or action.take("ODATE").upper() not in ("", "ODAT"):
                continue
            if action.take("DATACENTER") not in ("", folder.nodes[0].entry.take("DATACENTER")):
                continue
            if folder is node.folder:
                targets = [
                    each for each in jobs[folder].get(title, []) if each not in node.lineage() and _is_manual(each)
                ]
                if not targets:
                    continue
                _await(targets[0], node, outcome, action)
            elif title in ("", "*") or jobs[folder].keys() == {title}:
                if folder in forcing:
                    continue  # it might come back to this plan, which a flow must not
                target = folder.plan.name
                flows.append(partial(follower, "flow", f"force-{target}", target, node, outcome))
                node.note(f"forcing {target} is now a flow: this run waits for it, and its day rules hold", action.line)
            else:
                continue
            block.children.remove(action)
            block.taken_children.append(action)
    return flows


def _is_manual(job: Node) -> bool:
    return job.is_forced or job.days == NEVER or not any(each.has_days for each in job.lineage())


def _await(target: Node, forcer: Node, outcome: Outcome, action: Entry) -> None:
    condition = Condition(f"the order of {target.folder.plan.name}/{target.name}", "ODAT", action.line)
    forcer.adds.append((condition, outcome))
    if not target.is_forced:
        target.is_forced, target.days = True, ALWAYS
        target.also_await(condition)
