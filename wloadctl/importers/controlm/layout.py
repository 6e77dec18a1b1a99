"""Lays a top folder out as a tree of nodes, and at the end puts their drafts together as a plan."""

from wloadctl.importers.controlm.clock import Clock
from wloadctl.importers.controlm.export import Entry, take_members
from wloadctl.importers.controlm.leftovers import leftovers
from wloadctl.importers.controlm.node import Folder, Node
from wloadctl.importers.controlm.set_times import split
from wloadctl.importers.controlm.variables import Variables
from wloadctl.importers.draft import Draft
from wloadctl.importers.text import Names, description, node_name, plan_name

_LABELS = ("APPLICATION", "SUB_APPLICATION", "DOCLIB", "DOCMEM")
_FIRST_FIELDS = ("name", "jobdesc", "progname", "exppara", "from", "to", "lean", "runif", "condition")
_SHARED_FIELDS = ("agentid", "queue", "priority", "ostr")


def read_folder(entry: Entry, plan_names: Names, clock: Clock) -> Folder:
    """Makes the nodes of a top folder, and names them. Jobs choose first, so that they keep their own names."""
    folder = Folder(Draft("plan"))
    root = _add_node(entry, folder, None, clock)
    folder.plan.fields["name"] = name = plan_names.claim(plan_name(root.title))
    if name != root.title:
        folder.plan.note(entry.line, f'the folder "{root.title}" is renamed, since that name is taken or not allowed')
    for node in sorted(folder.nodes, key=lambda node: (not node.is_job, node.name != node.title)):
        has_no_suffix = node.name == node_name(node.title)
        node.draft.fields["name"] = folder.names.claim(node.name)
        if node.is_job and has_no_suffix and node.name != node.title:
            node.note(f'"{node.title}" is renamed, since that name is taken or not allowed')
    return folder


def _add_node(entry: Entry, folder: Folder, parent: Node | None, clock: Clock) -> Node:
    titles = ("JOBNAME", "MEMNAME", "FOLDER_NAME") if parent else ("FOLDER_NAME", "JOBNAME", "MEMNAME")
    title = next(filter(None, [entry.take(each) for each in titles]), "")
    fields = {"name": node_name(title), "jobdesc": description(entry.take("DESCRIPTION"))}
    node = Node(entry, title, folder, parent, Draft("sh" if entry.tag == "JOB" else "parallel", fields))
    folder.nodes.append(node)
    if parent:
        parent.children.append(node)
    if node.is_job:
        folder.jobs.append(node)
    for member in take_members(entry):
        _add_node(member, folder, parent if node.is_job else node, clock)
    split(node, clock)
    return node


def assemble(folder: Folder, variables: Variables) -> Draft:
    root = folder.nodes[0]
    root.draft.fields["workdir"] = "$HOME"
    drafts = _drafts(root, variables, "")
    folder.plan.children.sort(key=lambda variable: variable.name)
    folder.plan.children += drafts if len(drafts) == 1 else [Draft("parallel", children=drafts)]
    return folder.plan


def _labels(node: Node) -> str:
    return " ".join(f'{name}="{value}"' for name in _LABELS if (value := node.entry.take(name)))


def _drafts(node: Node, variables: Variables, labels_above: str) -> list[Draft]:
    """Returns the node's finished draft, between those that were made for its sake."""
    draft, labels = node.draft, _labels(node)
    if labels and labels != labels_above:
        draft.comments.insert(0, labels)
    problems = [
        problem if each is node else f"in its folder {each.name}, {problem}"
        for each in node.lineage()
        for problem in each.problems
    ]
    if node.is_job and problems:
        draft.fail_when_run(node.entry.line, "; ".join(problems))
    variables.account_for_unused(node, is_translated=not problems)
    draft.notes += leftovers(node.entry)
    draft.fields = {name: draft.fields[name] for name in _FIRST_FIELDS if name in draft.fields} | draft.fields
    for child in node.children:
        draft.children += _drafts(child, variables, labels)
        labels = _labels(child)
    _hand_down(node)
    return [*node.before, draft, *node.after]


def _hand_down(folder: Node) -> None:
    """Moves an attribute that all of a folder's members share onto the folder, from which they inherit it."""
    members = [each.draft for each in folder.children if each.is_process or not each.is_job]
    if len(members) < 2:
        return
    for name in _SHARED_FIELDS:
        if len({each.fields.get(name) for each in members}) == 1 and (value := members[0].fields.get(name)):
            folder.draft.fields[name] = value
            for each in members:
                del each.fields[name]
