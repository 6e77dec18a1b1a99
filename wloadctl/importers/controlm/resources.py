"""Carries where a job runs, and what it must hold: hosts, pools, locks and priority."""

import re
import string

from wloadctl.importers.controlm.export import number
from wloadctl.importers.controlm.node import Node
from wloadctl.importers.controlm.variables import Variables, as_template
from wloadctl.importers.draft import Conversion
from wloadctl.importers.text import node_name

_RANKS = string.ascii_uppercase + string.digits  # of each of a priority's two characters, from the lowest


def carry_resources(node: Node, variables: Variables, conversion: Conversion) -> None:
    host, user, priority = (node.inherited(name) for name in ("NODEID", "RUN_AS", "PRIORITY"))
    if not node.is_process:
        return
    entry, fields = node.entry, node.draft.fields
    if host or user:
        host, user = (_name(node, variables, each, entry.line) if each else "" for each in (host, user))
        fields["agentid"] = f"{user}@{host}" if user and host else host or f"as-{user}"
        if _is_known(node, "agentid", entry.line):
            fields["agentid"] = conversion.leave_agent_open(fields["agentid"], entry.line)
    if pool := next((each for each in entry.children if each.tag == "QUANTITATIVE"), None):
        units = number(pool.take("QUANT"), "QUANT") or 1
        fields["queue"] = _name(node, variables, pool.take("NAME"), pool.line)
        if _is_known(node, "queue", pool.line):
            conversion.stand_in_queue(fields["queue"], units, pool.line)
        fields["virresource"] = str(units) if units > 1 else ""
        entry.children.remove(pool)
    locks = entry.take_children("CONTROL")
    fields["ostr"] = ", ".join(dict.fromkeys(_name(node, variables, each.take("NAME"), each.line) for each in locks))
    for lock in locks:
        if lock.take("TYPE").upper().startswith("S"):
            node.note(f"the shared lock {lock.take('NAME')} is now exclusive, so its holders take turns", lock.line)
    if re.fullmatch(r"[A-Z0-9]{2}", priority.upper()):
        first, second = map(_RANKS.index, priority.upper())
        fields["priority"] = str(first * len(_RANKS) + second or "")
    elif priority:
        node.note(f'PRIORITY="{priority}" is not carried: it is not two letters or digits')


def _name(node: Node, variables: Variables, text: str, line: int) -> str:
    """Returns the name of a host, user, pool or lock as a value of a plan."""
    if (name := variables.constant(node, text, line)) is not None:
        return node_name(name)
    template = as_template(
        [node_name(each) if isinstance(each, str) else each for each in variables.pieces(node, text)]
    )
    node.note(f"{text} is taken to stand for {template}", line)
    return template


def _is_known(node: Node, field: str, line: int) -> bool:
    """Tells whether a field is the same in every run. One that is not can have no table, and gets a note."""
    value = node.draft.fields[field]
    if "$(" in value:
        node.note(f"only a run knows its {field}, {value}; declare each name that it can have in wloadctl.toml", line)
    return "$(" not in value
