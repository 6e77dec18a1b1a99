"""An agent of any kind with a listener, a folder to work in, and ways to wait for what it reports."""

import asyncio
import os
import time
import uuid
from collections import defaultdict
from pathlib import Path

import pytest

from tests.servers.processes import end_family, inherited
from wloadctl.agents.host.folders import code_path
from wloadctl.agents.host.processes import living
from wloadctl.agents.interface import Launch, Presence, log_path
from wloadctl.code.archives import write_archive
from wloadctl.code.gathering import DiskFolder, gather

# Says that it has begun, then runs until the file `go` exists.
BLOCK = "echo began >> trace; until [ -e go ]; do sleep 0.05; done"
# For what a keeper settles alone. A Slurm node gets the same code and launch as an SSH host, at far greater cost.
without_slurm = pytest.mark.parametrize("rig", ["local", "ssh"], indirect=True)


CODES = {}  # stands for the store: by digest, a code or what to raise for it


def write_code(digest, output):
    if isinstance(code := CODES[digest], Exception):
        raise code
    write_archive(code.read, digest, output)


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        await asyncio.sleep(0.01)
    return value


def alive(pid):
    return living(int(pid)) is not None


def parent(pid):
    return living(int(pid)).parent


class Rig:
    def __init__(self, root: Path, make):
        self.make = make  # of the jobs folder and a listener
        self.jobs, self.work = root / "jobs", root / "work"
        self.work.mkdir()
        self.folder = uuid.uuid4().hex  # servers are shared between tests, and remember keys
        self.key = f"{self.folder}/job.1"
        self.agent = self.origin = self.trouble = None
        self.sightings, self.results = defaultdict(list), {}

    def attempt_seen(self, key, presence, detail):
        self.sightings[key].append((presence, detail))

    def attempt_ended(self, key, result):
        self.results[key] = result

    def agent_up(self, name, origin):
        self.origin, self.trouble = origin, None

    def agent_down(self, name, reason):
        self.trouble = reason

    async def connect(self):
        """Stands for a new daemon: a new agent that has heard nothing yet."""
        await self.disconnect()
        self.sightings.clear()
        self.results.clear()
        self.origin = self.trouble = None
        self.agent = self.make(self.jobs, self)
        self.agent.connect()
        await until(lambda: self.origin or self.trouble)

    async def disconnect(self):
        if self.agent:
            await self.agent.close()
            self.agent = None
            await asyncio.sleep(0)

    async def close(self):
        await self.disconnect()
        end_family(lambda pid: inherited(pid, f"RIG={self.folder}"))

    def launch(self, command, key=None, env=(), **fields):
        fields.setdefault("workdir", str(self.work))
        return Launch(key or self.key, command, {"RIG": self.folder, **dict(env)}, str(self.work), **fields)

    def start(self, command, **fields):
        self.agent.start(self.launch(command, **fields))

    async def begin(self, command=BLOCK, **fields):
        self.start(command, **fields)
        return await until(self.trace)

    async def run(self, command, **fields):
        self.start(command, **fields)
        return await self.end(fields.get("key"))

    async def run_all(self, **cases):
        """Runs launches side by side, given as `name=(command, fields)`, and returns the result of each."""
        for name, (command, fields) in cases.items():
            self.start(command, key=f"{self.folder}/{name}", **fields)
        return {name: await self.result(f"{self.folder}/{name}") for name in cases}

    async def result(self, key=None):
        return await until(lambda: self.results.get(key or self.key))

    async def end(self, key=None):
        result = await self.result(key)
        return result.ending, result.exit_code

    async def seen(self, presence: Presence):
        """Waits until that is the latest presence, and returns its detail."""
        await until(lambda: self.sightings[self.key] and self.sightings[self.key][-1][0] is presence)
        return self.sightings[self.key][-1][1]

    def adopt(self, origin=None):
        self.agent.adopt(self.key, origin or self.origin)

    def go(self):
        (self.work / "go").touch()

    def write(self, name, text, mode=0o644):
        (self.work / name).write_text(text)
        os.chmod(self.work / name, mode)

    def code(self, **scripts):
        """Makes a code of these files, unlike any other test's. Returns the fields for a launch that has it."""
        folder = self.work.parent / uuid.uuid4().hex
        folder.mkdir()
        for name, text in {"mark": self.folder, **scripts}.items():
            (folder / name).write_text(text)
        code = gather(DiskFolder(folder))
        CODES[code.digest] = code
        return {"code": code.digest, "env": {"CODE": code_path(code.digest)}}

    def trace(self):
        path = self.work / "trace"
        return path.read_text().splitlines() if path.exists() else []

    def log_of(self, name):
        return self.log(f"{self.folder}/{name}")

    def log(self, key=None):
        path = log_path(self.jobs, key or self.key)
        return path.read_bytes() if path.exists() else b""
