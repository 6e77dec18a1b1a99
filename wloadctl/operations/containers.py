"""The container runtimes of the agents."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from wloadctl.contract.containers import CheckRuntimes, RuntimeJson
from wloadctl.errors import Refusal
from wloadctl.operations.calls import Call
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handles
from wloadctl.operations.runs import inspector
from wloadctl.plan.problems import UnreadablePlan


@handles(CheckRuntimes)
async def check_runtimes(call: Call, request: CheckRuntimes) -> list[RuntimeJson]:
    async def check(agent: str) -> RuntimeJson:
        try:
            runtime = call.context.site.runtime(agent)
        except Refusal as problem:
            return {"agent": agent, "problem": str(problem)}
        return {"agent": agent, "problem": await call.daemon.check_runtime(agent, runtime)}

    agents = await asyncio.to_thread(lambda: sorted(set(_agents_for_images(call.context))))
    return list(await asyncio.gather(*map(check, agents)))


def _agents_for_images(context: AppContext) -> Iterator[str]:
    with context.store.reading() as connection:
        entries = context.entries(connection)
    for entry in entries:
        with suppress(UnreadablePlan):  # `doctor` tells of that among the plans
            yield from inspector(context).agents_for(entry, lambda node: node.has_image)
