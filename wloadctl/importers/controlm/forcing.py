"""Carries DOFORCEJOB, where its target is a job of the same folder that never runs by itself, or a whole folder."""

from collections.abc import Callable
from functools import partial

from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.controlm.links import follower
from wloadctl.importers.controlm.logic import ALWAYS, NEVER
from wloadctl.importers.controlm.node import Condition, Folder, Node, Outcome


def carry_forcing(folders: list[Folder]) -> list[Callable[[], None]]:
    """Makes each forced job await its forcer. Returns the steps that add the flows, for when all nodes are linked."""
    by_title = {folder.nodes[0].title: folder for folder in reversed(folders)}
    flows: list[Callable[[], None]] = []
    for node in (node for folder in folders for node in folder.nodes):
        for block, action, outcome in node.forces:
            folder, title = by_title.get(action.take("FOLDER_NAME")), action.take("NAME")
            if not folder or action.take("ODATE").upper() not in ("", "ODAT"):
                continue
            jobs = [each for each in folder.nodes if each.is_job]
            if folder is node.folder:
                targets = [each for each in jobs if each.title == title and each is not node and _is_manual(each)]
                if not targets:
                    continue
                _await(targets[0], node, outcome, action)
            elif title in ("", "*") or [each.title for each in jobs] == [title]:
                if any(each.forces for each in folder.nodes):
                    continue  # it might come back to this plan, which a flow must not
                target = folder.plan.name
                flows.append(partial(follower, "flow", f"force-{target}", target, node, outcome))
                node.note(f"forcing {target} is now a flow: this run waits for it, and its day rules hold", action.line)
            else:
                continue
            block.children.remove(action)
    return flows


def _is_manual(job: Node) -> bool:
    return job.is_forced or job.days == NEVER or not any(each.has_days for each in job.lineage())


def _await(target: Node, forcer: Node, outcome: Outcome, action: Entry) -> None:
    condition = Condition(f"the order of {target.folder.plan.name}/{target.name}", "ODAT", action.line)
    forcer.adds.append((condition, outcome))
    if not target.is_forced:
        target.is_forced, target.days = True, ALWAYS
        target.also_await(condition)
