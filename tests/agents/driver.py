"""A daemon in miniature, for tests that kill it or limit it: `driver.py FOLDER COUNT [PROCESS_LIMIT]`.

It runs COUNT jobs, four at once, each of which appends its number to FOLDER/trace, and prints what it is told.
"""

import asyncio
import os
import resource
import sys
from pathlib import Path

from wloadctl.agents.interface import Launch, Presence
from wloadctl.agents.local import LocalAgent

UNUSED_USER = 1_000_000 + os.getpid()


class Driver:
    def __init__(self, folder, count):
        self.folder, self.left = folder, count
        self.keys = (f"run/{number}" for number in range(count))
        self.done = asyncio.Event()
        self.agent = LocalAgent("here", folder / "jobs", self)

    def agent_up(self, name, origin):
        self.origin = origin
        for _ in range(4):
            self.take_next()

    def take_next(self):
        if key := next(self.keys, None):
            self.agent.adopt(key, self.origin)

    def attempt_seen(self, key, presence, detail):
        print(presence, flush=True)
        if presence is Presence.UNSTARTED:
            self.agent.start(Launch(key, f"echo {key} >> trace", {}, str(self.folder)))
        elif presence is Presence.QUEUED:
            hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
            resource.setrlimit(resource.RLIMIT_NPROC, (hard, hard))

    def attempt_ended(self, key, result):
        print(result.ending, result.exit_code, flush=True)
        self.left -= 1
        self.take_next()
        if not self.left:
            self.done.set()


async def main(folder, count, process_limit=None):
    driver = Driver(Path(folder), int(count))
    if process_limit:
        os.setuid(UNUSED_USER)  # the limit counts all of a user's processes, and does not bind root
        resource.setrlimit(resource.RLIMIT_NPROC, (int(process_limit), resource.getrlimit(resource.RLIMIT_NPROC)[1]))
    driver.agent.connect()
    await driver.done.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
