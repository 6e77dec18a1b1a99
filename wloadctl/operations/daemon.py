"""The daemon itself, its agents and its alert channels."""

import asyncio
import logging

from sqlalchemy import Connection

from wloadctl.contract.daemon import (
    AgentJson,
    DaemonJson,
    DeliveryJson,
    ListAgents,
    Ping,
    Reload,
    ReloadedJson,
    Stop,
    TryChannels,
)
from wloadctl.errors import Refusal, Unavailable
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.handlers import handles
from wloadctl.store import outbox

log = logging.getLogger(__name__)


@handles(Ping)
async def ping(call: Call, request: Ping) -> DaemonJson:
    return call.daemon.status()


@handles(Stop)
async def stop(call: Call, request: Stop) -> None:
    await call.daemon.stop(request.drain)


@handles(Reload)
async def reload(call: Call, request: Reload) -> ReloadedJson:
    """Reloads, and audits that whether it worked or not. A daemon that cannot write, such as a standby, logs it."""
    answer: ReloadedJson = {"reloaded": True}
    try:
        await call.daemon.reload()
    except Refusal as problem:
        _audit_reload(Call(call.daemon, call.context, call.caller), answer, f"refused: {problem}")  # with no receipt
        raise
    _audit_reload(call, answer, str(call.context.home.config))
    return answer


def _audit_reload(call: Call, answer: ReloadedJson, detail: str) -> None:
    try:
        call.finish(Done(answer, [call.audit_entry("reload", detail=detail)]))
    except Unavailable as problem:
        log.warning("a reload by %s (%s) is not in the audit trail: %s", call.actor.name, detail, problem)


@handles(ListAgents)
async def list_agents(call: Call, request: ListAgents) -> list[AgentJson]:
    return await call.daemon.agents()


@handles(TryChannels)
async def try_channels(call: Call, request: TryChannels) -> list[DeliveryJson]:
    names = [request.channel] if request.channel else list(call.context.config.notify)
    if request.channel:
        call.context.site.check_channel(request.channel)
    elif not names:
        raise Refusal('no channel is configured; add to wloadctl.toml:\n    [notify.ops]\n    url = "mailto://..."')
    text = f"{call.actor.name} is testing this channel. Nothing is wrong."
    problems = await asyncio.gather(*(call.daemon.send_test(name, text) for name in names))
    answer: list[DeliveryJson] = [
        {"channel": name, "problem": problem} for name, problem in zip(names, problems, strict=True)
    ]

    def clear_set_aside(connection: Connection) -> Done[list[DeliveryJson]]:
        audit = []
        for name in [each["channel"] for each in answer if not each["problem"]]:
            if count := outbox.clear_set_aside(connection, name):
                detail = f"cleared {count} alerts that were set aside for {name}"
                audit.append(call.audit_entry("notify test", detail=detail))
        return Done(answer, audit)

    # A channel can also be tested on a standby, or when nothing can be stored.
    return answer if call.context.daemon.trouble else call.write(clear_set_aside)
