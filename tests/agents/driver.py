"""A daemon in miniature, for tests that kill it or limit it.

It runs COUNT jobs, four at once, each of which appends its number to FOLDER/trace, and prints what it is told.
"""

import argparse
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
    def __init__(self, options):
        self.options, self.folder, self.left = options, options.folder, options.count
        self.keys = (f"run/{number}" for number in range(options.count))
        self.fillers = []
        self.done = asyncio.Event()
        self.agent = LocalAgent("here", self.folder / "jobs", self, None, options.user)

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
            command = self.options.command or f"echo {key} >> trace"
            self.agent.start(Launch(key, command, {}, str(self.folder), timeout=self.options.timeout))
        elif presence is Presence.QUEUED:
            while self.fillers:
                self.fillers.pop().communicate()

    def attempt_ended(self, key, result):
        print(f"{result.ending} {result.exit_code} {result.detail}".strip(), flush=True)
        self.left -= 1
        self.take_next()
        if not self.left:
            self.done.set()


def become_unprivileged(folder):
    """That user needs a Python and a copy of our code that it may read."""
    package = Path(wloadctl.__file__).parent
    shutil.copytree(package / "agents/host", folder / "wloadctl/agents/host")
    local.LOCAL_NURSERY = local.LOCAL_NURSERY.replace(bytes(package.parent), bytes(folder))
    sys.executable = "/usr/bin/python3"
    os.setgroups([])
    os.setgid(UNUSED_USER)
    os.setuid(UNUSED_USER)


async def main(options):
    if options.unprivileged:
        become_unprivileged(options.folder)
    driver = Driver(options)
    if options.room is not None:  # the limit counts all of a user's processes, and does not bind root
        resource.setrlimit(resource.RLIMIT_NPROC, (PROCESS_LIMIT, PROCESS_LIMIT))
        count = PROCESS_LIMIT - 1 - options.room
        driver.fillers = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(count)]
    driver.agent.connect()
    await driver.done.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--command")
    parser.add_argument("--timeout", type=float)
    parser.add_argument("--user", default="", help="the agent's")
    parser.add_argument("--unprivileged", action="store_true")
    parser.add_argument("--room", type=int, help="how many processes it can start, until a job has had to wait")
    asyncio.run(main(parser.parse_args()))
