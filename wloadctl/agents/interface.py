"""What every kind of agent does: start, watch, read and stop one attempt somewhere.

All calls are made on the event loop, return at once, raise nothing, and may be repeated harmlessly. Answers go to
the listener later, never from inside the call, and may be repeated too.

An attempt is known by its key, `FOLDER/NAME`, made of letters, digits, dots and dashes. Its output is kept at
`<jobs folder>/<key>.log` on the daemon's host, and is whole there before its end is reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol


def log_path(jobs: Path, key: str) -> Path:
    return jobs / f"{key}.log"


@dataclass(frozen=True, slots=True)
class PostCommand:
    """A command to run after the main one, if that succeeded by these tests."""

    command: str
    codes: frozenset[int]
    required: str | None = None  # text that must have been printed
    forbidden: tuple[str, ...] = ()  # texts that must not


@dataclass(frozen=True, slots=True)
class Launch:
    key: str
    command: str  # one line for /bin/sh
    env: Mapping[str, str]  # added to the host's; may hold secrets, so it goes into no argument and no file
    folder: str  # the plan's folder: the base of `workdir` on the daemon's host, as the login folder is on others
    workdir: str = ""  # may start with ~ or $HOME, which are the host's
    script: str = ""  # the command's first word; a file with no run bit gets its #! interpreter, else sh
    before: str = ""
    after: PostCommand | None = None
    base_env: Mapping[str, str] | None = None  # on the daemon's host, stands in for this process's environment


class Ending(StrEnum):
    EXITED = "exited"  # the main command ended by itself
    BEFORE_FAILED = "before_failed"
    AFTER_FAILED = "after_failed"
    UNSTARTABLE = "unstartable"  # such as a missing folder, or a refusal by sbatch; the log says why
    STOPPED = "stopped"  # `stop` reached it before it ended, and every descendant is gone
    PREEMPTED = "preempted"
    LOST = "lost"  # known to be gone, and left no result


@dataclass(frozen=True, slots=True)
class Result:
    ending: Ending
    exit_code: int | None  # 128+N for death by signal N
    age: float = 0.0  # seconds since it ended, by its host's own clock


class Presence(StrEnum):
    UNSTARTED = "unstarted"  # known never to have started: `start` may be called
    QUEUED = "queued"  # handed to a cluster that has not placed it yet
    RUNNING = "running"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True, slots=True)
class Glob:
    pattern: str  # may start with ~ or $HOME
    folder: str
    workdir: str = ""


class Listener(Protocol):
    def attempt_seen(self, key: str, presence: Presence, detail: str) -> None:
        """Follows every `adopt` of an unfinished attempt, and every later change. An ordinary start is silent."""

    def attempt_ended(self, key: str, result: Result) -> None: ...

    def agent_up(self, name: str, origin: str) -> None:
        """The agent takes work. `origin` is stored with each attempt before it starts, and given back to `adopt`."""

    def agent_down(self, name: str, reason: str) -> None: ...


class Agent(Protocol):
    def connect(self) -> None:
        """Leads to `agent_up` or `agent_down`, each time it is called. The agent then keeps its link alive itself."""

    def start(self, launch: Launch) -> None:
        """Runs the attempt, unless its key was ever claimed on the host, and reports its end either way."""

    def adopt(self, key: str, origin: str) -> None:
        """Takes up an attempt that was recorded earlier, and says what has become of it. Starts nothing."""

    def stop(self, key: str, grace: float) -> None:
        """SIGTERM to every descendant, and SIGKILL after `grace`. An attempt that has not started never will."""

    def forget(self, key: str) -> None:
        """The attempt's end is stored, or an operator gave it up: stop watching, and drop copies on other hosts."""

    async def look(self, globs: Sequence[Glob]) -> list[float | None]:
        """For each glob, seconds since any matching file last changed, or None if none matches or nobody answers."""

    async def close(self) -> None:
        """Lets go of links, tasks and descriptors. Jobs go on."""
