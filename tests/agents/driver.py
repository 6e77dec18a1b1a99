"""A daemon in miniature, for tests that kill it or limit it: `driver.py FOLDER COUNT [ROOM]`.

It runs COUNT jobs, four at once, each of which appends its number to FOLDER/trace, and prints what it is told. With
ROOM, it can start only so many more processes until it is told that a job has to wait.
"""

import asyncio
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import wloadctl
from wloadctl.agents import local
from wloadctl.agents.interface import Launch, Presence
from wloadctl.agents.local import LocalAgent

UNUSED_USER = 1_000_000 + os.getpid()
PROCESS_LIMIT = 6


class Driver:
    def __init__(self, folder, count):
        self.folder, self.left = folder, count
        self.keys = (f"run/{number}" for number in range(count))
        self.fillers = []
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
            while self.fillers:
                self.fillers.pop().communicate()

    def attempt_ended(self, key, result):
        print(result.ending, result.exit_code, flush=True)
        self.left -= 1
        self.take_next()
        if not self.left:
            self.done.set()


def become_a_limited_user(folder):
    """The limit counts all of a user's processes, and does not bind root. That user needs files that it may read."""
    package = Path(wloadctl.__file__).parent
    shutil.copytree(package / "agents/host", f"{folder}/wloadctl/agents/host")
    local.LOCAL_NURSERY = local.LOCAL_NURSERY.replace(bytes(package.parent), folder.encode())
    sys.executable = "/usr/bin/python3"
    os.setuid(UNUSED_USER)
    resource.setrlimit(resource.RLIMIT_NPROC, (PROCESS_LIMIT, PROCESS_LIMIT))


async def main(folder, count, room=None):
    if room:
        become_a_limited_user(folder)
    driver = Driver(Path(folder), int(count))
    for _ in range(PROCESS_LIMIT - 1 - int(room) if room else 0):
        driver.fillers.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
    driver.agent.connect()
    await driver.done.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
