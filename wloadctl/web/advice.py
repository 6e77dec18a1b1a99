"""What a page offers to do. The engine has the last word, in the preview."""

import shlex
from typing import NamedTuple

from wloadctl.contract.states import PASSED
from wloadctl.reports.context import Json
from wloadctl.web.rendering import url

REPAIRS = {
    "resume": "Continue the run, keeping what passed.",
    "pause": "Start nothing more until the run is resumed. Running jobs go on.",
    "cancel": "Stop the run's jobs and end it. Its finally groups still run.",
    "rerun": "Run it again.",
    "hold": "Keep it from starting until it is released.",
    "release": "Let it start.",
    "skip": "Leave it out, and let what follows go on.",
    "pass": "Count it as passed, and let what follows go on.",
    "kill": "Stop it and fail it, with no retry.",
}
_GIVE_UP = "Give up jobs that are stopping or unreachable. They may still be running."
OPTIONS = {
    "resume": {
        "latest_plan": "Go on with the plan as it is loaded now.",
        "force": "With the latest plan: even if a job that passed has vanished from it.",
    },
    "rerun": {"downstream": "Also run all that depends on it."},
    "kill": {"force": _GIVE_UP},
    "cancel": {"force": _GIVE_UP},
    "release": {"force": "For a queued run: despite maxruns too."},
}
_OF_RUN = {
    "queued": ("release", "cancel"),
    "running": ("pause", "cancel"),
    "paused": ("resume", "cancel"),
    "failed": ("resume",),
    "cancelled": ("resume",),
}
_OF_NODE: dict[str, tuple[str, ...]] = {
    "pending": ("hold", "skip", "pass"),
    "waiting": ("hold", "skip", "pass", "kill"),
    "held": ("release", "skip", "pass"),
    "retrying": ("hold", "pass", "kill"),
    "failed": ("rerun", "pass"),
    "cancelled": ("rerun", "pass"),
    "blocked": ("hold", "skip"),
    **{state.value: ("rerun",) for state in PASSED},
}


class Offer(NamedTuple):
    label: str
    address: str
    changes: bool = True  # so only an operator sees it


def run_offers(run: Json) -> list[Offer]:
    return [Offer(action.title(), url("runs", run["run"], action)) for action in _OF_RUN.get(run["state"], ())]


def node_offers(number: int, node: Json) -> list[Offer]:
    actions = _OF_NODE.get(node["state"], ("hold", "kill") if node["child_counts"] else ("kill",))
    return [Offer(action.title(), url("runs", number, action, node=node["name"])) for action in actions]


def cause_offers(cause: Json) -> list[Offer]:
    """`why` names commands, and each has its page."""
    return [offer for command in cause["commands"] if (offer := _offer(shlex.split(command)[1:]))]


def _offer(words: list[str]) -> Offer | None:
    match words:
        case ["logs", run, job, *_]:
            return Offer(f"Log of {job}", url("runs", run, "node", name=job), changes=False)
        case ["queues" | "agents" as name]:
            return Offer(name.title(), url(name), changes=False)
        case ["event", "send", name, "--date", date]:
            return Offer(f"Send {name}", url("event", name=name, date=date))
        case ["var", "set", "--run", run, name, _]:
            return Offer(f"Set {name}", url("runs", run, "variable", name=name))
        case [action, run] | [action, run, "--force"] if action in REPAIRS:
            return Offer(f"{action.title()} run {run}", url("runs", run, action, force=len(words) > 2))
        case [action, run, node, *flags] if action in REPAIRS:
            return Offer(f"{action.title()} {node}", url("runs", run, action, node=node, force="--force" in flags))
    return None
