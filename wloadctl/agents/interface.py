"""What every kind of agent does: start, watch, read and stop one attempt somewhere.

All calls are made on the event loop, return at once, raise nothing, and may be repeated harmlessly. Answers go to
the listener later, never from inside the call, and may be repeated too.

An attempt is known by its key, `FOLDER/NAME`, made of letters, digits, dots and dashes. Its output is kept at
`<jobs folder>/<key>.log` on the daemon's host, and is whole there before its end is reported.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import IO, NamedTuple, Protocol

Signature = tuple[int, int, int, int]  # a file's size, mtime and ctime in nanoseconds, and inode
Matches = dict[str, Signature]  # by path


# Writes the archive of a code, given its digest. It blocks. It raises Unavailable if a later try may work, and
# any other Refusal if none will.
WriteCode = Callable[[str, IO[bytes]], None]


def log_path(jobs: Path, key: str) -> Path:
    return jobs / f"{key}.log"


class PostCommand(NamedTuple):
    """A command to run after the main one, if that succeeded by these tests."""

    command: str
    codes: frozenset[int]
    required: str | None = None  # text that must have been printed
    forbidden: tuple[str, ...] = ()  # texts that must not


class Search(NamedTuple):
    """What to look for in an attempt's output. All of it is searched, also what the log has no room for."""

    texts: tuple[str, ...] = ()
    encodings: tuple[str, ...] = ()  # each text is looked for in these, and in UTF-8
    message: bool = False  # whether the first RETMSG line is wanted


NO_SEARCH = Search()


class Runtime(NamedTuple):
    command: tuple[str, ...] = ()  # by default podman, or else docker
    options: tuple[str, ...] = ()  # for its `create`


class Mount(NamedTuple):
    host: str  # relative to the launch's folder; may start with ~ or $HOME
    inside: str
    is_read_only: bool = False


class ContainerSpec(NamedTuple):
    """Where the commands run. `workdir`, `envfile` and `shell` are then the container's, which gets only `env`."""

    image: str
    mounts: tuple[Mount, ...]
    runtime: Runtime


class Launch(NamedTuple):
    key: str
    command: str  # one line for the shell
    env: Mapping[str, str]  # added to the host's; may hold secrets, so it goes into no argument and no lasting file
    folder: str  # the plan's folder: the base of `workdir` on the daemon's host, as the login folder is on others
    workdir: str = ""  # may start with ~ or $HOME, which are the host's
    script: str = ""  # the command's first word; a file with no run bit gets its #! interpreter, else sh
    before: str = ""
    after: PostCommand | None = None
    base_env: Mapping[str, str] | None = None  # on the daemon's host, stands in for this process's environment
    shell: str = ""  # a program and its options, to which `-c` and the command are added; by default /bin/sh
    envfile: str = ""  # sourced before each command; relative to `workdir`, and may start with ~ or $HOME
    maxlog: int | None = None  # bytes
    maxmemory: int | None = None  # bytes
    timeout: float | None = None  # seconds from its start on the host, which enforces it with or without a daemon
    grace: float = 10.0  # between SIGTERM and SIGKILL, when the host stops it for its timeout or its memory
    search: Search = NO_SEARCH
    outputs: bool = False  # whether the job gets $WLOADCTL_OUTPUT
    secrets: tuple[str, ...] = ()  # masked before the log is written, and refused in the message and the outputs
    encoding: str = "utf-8"  # in which the job prints
    verbatim: bool = False  # the shell gets each command as it is, with no help for a script
    code: str | None = None  # a digest; its `code_path` stands for its copy in the other fields
    container: ContainerSpec | None = None
    refusal: str = ""  # if an agent finds that it can never start, why


class Ending(StrEnum):
    EXITED = "exited"  # the main command ended by itself
    BEFORE_FAILED = "before_failed"
    AFTER_FAILED = "after_failed"
    UNSTARTABLE = "unstartable"  # such as a missing folder, or a refusal by sbatch; `detail` and the log say why
    STOPPED = "stopped"  # `stop` reached it before it ended, and every descendant is gone
    TIMED_OUT = "timed_out"  # stopped by its host at `Launch.timeout`, or by Slurm at its time limit
    OUT_OF_MEMORY = "out_of_memory"  # stopped by its host at `Launch.maxmemory`, or by Slurm at its memory limit
    PREEMPTED = "preempted"
    LOST = "lost"  # known to be gone, and left no result that can be trusted


class Result(NamedTuple):
    ending: Ending
    exit_code: int | None  # 128+N for death by signal N
    age: float = 0.0  # seconds since it ended, by its host's own clock
    detail: str = ""  # a clause for the reason, where the ending alone does not tell the cause
    printed: frozenset[str] = frozenset()  # those of `Search.texts` that it printed
    message: bytes | None = None  # as printed; None if there was none, or it was too large or held a secret
    message_too_large: bool = False  # more than 1 MiB
    outputs: bytes = b""  # the content of $WLOADCTL_OUTPUT; empty if it was too large or held a secret
    outputs_too_large: bool = False  # more than 1 MiB
    message_has_secret: bool = False  # one of `Launch.secrets`
    outputs_has_secret: bool = False
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # bytes
    folder: str | None = None  # the real path of its working directory on its host
    image_digest: str | None = None
    code_damage: str = ""  # a clause on how its copy of the code was altered while it ran


class Presence(StrEnum):
    UNSTARTED = "unstarted"  # known never to have started: `start` may be called
    QUEUED = "queued"  # its host or cluster cannot start it yet; the detail says why
    RUNNING = "running"
    UNREACHABLE = "unreachable"


class Glob(NamedTuple):
    pattern: str  # may start with ~ or $HOME
    folder: str
    workdir: str = ""
    with_folders: bool = True  # whether a folder counts as a match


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

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        """Takes up an attempt that was recorded earlier, and says what has become of it. Starts nothing."""

    def stop(self, key: str, grace: float) -> None:
        """SIGTERM to every descendant, and SIGKILL after `grace`. An attempt that has not started never will.

        It needs neither the store nor room on a disk.
        """

    def forget(self, key: str) -> None:
        """The attempt's end is stored, or an operator gave it up: stop watching, and drop copies on other hosts."""

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        """Lists the files that match each glob. Returns None if nobody answers."""

    def keep_code(self, digests: Collection[str]) -> None:
        """Says which codes this daemon needs from now on. The host removes those that no daemon or attempt needs."""

    async def check_runtime(self, runtime: Runtime) -> str | None:
        """Tries a container runtime on the host, and returns the problem if there is one."""

    async def close(self) -> None:
        """Lets go of links, tasks and descriptors. Jobs go on."""
