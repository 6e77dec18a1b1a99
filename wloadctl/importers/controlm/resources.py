"""Carries where a job runs, and what it must hold: hosts, pools, locks and priority."""

import re
import string

from wloadctl.importers.controlm.export import number
from wloadctl.importers.controlm.node import Node
from wloadctl.importers.draft import Conversion
from wloadctl.importers.text import node_name

_RANKS = string.ascii_uppercase + string.digits  # of each of a priority's two characters, from the lowest


def carry_resources(node: Node, conversion: Conversion) -> None:
    host, user, priority = (node.inherited(name) for name in ("NODEID", "RUN_AS", "PRIORITY"))
    if not node.is_process:
        return
    entry, fields = node.entry, node.draft.fields
    if host or user:
        agent = node_name(f"{user}@{host}" if user and host else host or f"as-{user}")
        fields["agentid"] = conversion.stand_in_agent(agent, entry.line)
    if pool := next((each for each in entry.children if each.tag == "QUANTITATIVE"), None):
        units = number(pool.take("QUANT"), "QUANT") or 1
        fields["queue"] = conversion.stand_in_queue(node_name(pool.take("NAME")), units, pool.line)
        fields["virresource"] = str(units) if units > 1 else ""
        entry.children.remove(pool)
    locks = entry.take_children("CONTROL")
    fields["ostr"] = ", ".join(dict.fromkeys(node_name(each.take("NAME")) for each in locks))
    for lock in locks:
        if lock.take("TYPE").upper().startswith("S"):
            node.note(f"the shared lock {lock.take('NAME')} is now exclusive, so its holders take turns", lock.line)
    if re.fullmatch(r"[A-Z0-9]{2}", priority.upper()):
        first, second = map(_RANKS.index, priority.upper())
        fields["priority"] = str(first * len(_RANKS) + second or "")
    elif priority:
        node.note(f'PRIORITY="{priority}" is not carried: it is not two letters or digits')
