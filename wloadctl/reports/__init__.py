"""Answers to the questions that only read. They come from the store, so they are the same with or without a daemon.

Each is a function of a `AppContext` and plain arguments that returns plain JSON values.
"""

from importlib import import_module
from typing import Any

from wloadctl.reports.context import AppContext

# By name, the module that has the function. Each is imported when first asked: `check` has no need of SQLAlchemy.
_MODULES = {
    name: module
    for module, names in {
        "language": ("check", "show", "evaluate", "due_times"),
        "plans": ("plans", "fires", "variables", "names"),
        "runs": ("status", "runs", "summary", "awaited", "log", "audit"),
        "overview": ("overview",),
        "waits": ("why", "queues"),
        "rehearsals": ("simulate", "forecast"),
        "nodes": ("node_detail", "output"),
        "timeline": ("timeline",),
        "nights": ("nights",),
        "access": ("tokens", "token_holder"),
        "measures": ("measures",),
        "upkeep": ("doctor", "backup"),
    }.items()
    for name in names
}


def is_report(name: str) -> bool:
    return name in _MODULES


def answer(context: AppContext, name: str, arguments: dict[str, Any]) -> Any:
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)(context, **arguments)
