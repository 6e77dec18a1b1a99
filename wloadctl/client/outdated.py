"""Talking to a daemon of an older release, which is what runs between an upgrade and the next restart."""

from enum import EnumType
from types import NoneType
from typing import Annotated, Any, get_args, get_origin, get_type_hints, is_typeddict

from wloadctl.contract.request import Request
from wloadctl.contract.validation import alternatives, validate
from wloadctl.errors import OutdatedDaemon
from wloadctl.times import has_time

RESTART = "restart it with `wloadctl daemon stop` and `wloadctl daemon start`, which stops no job"

# The operations that commands send to a daemon of release 1.0.0, and their arguments. Unlike later daemons, it cannot
# say that it does not know an argument, and it has no defaults for some.
_FIRST_RELEASE = {
    "agents": "",
    "audit": "run limit before",
    "awaited": "run jobs",
    "backfill": "plan first last variables reason dry_run",
    "create_link": "role",
    "create_token": "name role days",
    "fires": "plan limit before",
    "follow": "run",
    "load": "files name schedule encoding",
    "log": "run job attempt",
    "names": "run plan",
    "overview": "",
    "ping": "",
    "plans": "",
    "prune": "days",
    "queues": "",
    "reload": "",
    "repair": "action run node reason force downstream latest_plan dry_run environment",
    "revoke_token": "name",
    "runs": "plan limit before",
    "send_event": "name date",
    "set_disabled": "plan disabled node until reason",
    "set_variable": "name value plan run reason",
    "status": "run verbose",
    "stop": "drain",
    "summary": "run",
    "take_up": "run environment",
    "test_channels": "channel",
    "tokens": "",
    "trigger": "target variables date local ignore_errors encoding request_key reason dry_run environment",
    "unload": "plan",
    "variables": "plan run name",
    "wait": "run jobs",
    "why": "run node",
}
_FIRST_REPAIRS = ("resume", "pause", "cancel", "rerun", "hold", "release", "skip", "pass", "kill")


def arguments_for_first_release(request: Request[Any]) -> dict[str, Any]:
    """Returns every argument that release 1.0.0 has for the request, and refuses a request that needs more."""
    validate(request)  # that daemon does not
    name, given = request.operation.name, request.arguments()
    known = _FIRST_RELEASE.get(name, "").split()
    unknown = [key for key in given if key not in known] if name in _FIRST_RELEASE else [name]
    if name == "repair" and given["action"] not in _FIRST_REPAIRS:
        unknown.append(given["action"])
    if name == "repair" and given["action"] == "rerun" and "latest_plan" in given:
        unknown.append("rerun --latest-plan")
    if any(has_time(given.get(key) or "") for key in ("date", "first", "last")):
        unknown.append("a time in place of a date")
    if unknown:
        raise OutdatedDaemon(f"the daemon is of release 1.0.0, which does not know {unknown[0]}; {RESTART}")
    arguments = {key: getattr(request, key) for key in known}
    if "variables" in arguments:
        arguments["variables"] = dict(arguments["variables"])
    return arguments


def with_all_keys(value: Any, kind: Any) -> Any:
    """Gives a result the keys that were added after its daemon's release, each null or empty."""
    kinds = [get_args(each)[0] if get_origin(each) is Annotated else each for each in alternatives(kind)]
    if isinstance(value, list):
        item = next(get_args(each)[0] for each in kinds if get_origin(each) is list)
        return [with_all_keys(each, item) for each in value]
    shapes = [each for each in kinds if is_typeddict(each)]
    if (value is None and NoneType in kinds) or not shapes:
        return value
    value = value or {}
    shape = min(shapes, key=lambda each: len(value.keys() ^ each.__annotations__.keys()))
    for key, hint in get_type_hints(shape).items():
        if key in value:
            value[key] = with_all_keys(value[key], hint)
        elif key in shape.__required_keys__:
            has_no_empty_value = NoneType in alternatives(hint) or isinstance(hint, EnumType)
            value[key] = None if has_no_empty_value else (get_origin(hint) or hint)()
    return value
