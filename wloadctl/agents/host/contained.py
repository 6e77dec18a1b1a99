"""A job whose commands run in containers: for each command the keeper creates one, starts it attached, and removes it.

The keeper's only child is the runtime's client, and to end that would not end the container. So a stop goes through the
runtime, and a command is over only when its container is gone.
"""

from __future__ import annotations

import json
import math
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from .commands import SH, UnstartableError
from .family import end_with_parent, set_subreaper
from .folders import home_of, working_folder
from .job import Job, LostError
from .memory import ContainerMeter
from .record import report_line
from .runtime import Client, Container, RuntimeFailure, Status, last_words
from .wrapper import OUTPUTS, STATUS, on_host, script_for

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from wloadctl.agents.interface import Launch

    from .commands import Account
    from .job import Signals
    from .record import Report

_BETWEEN_TRIES = 0.5
_TRIES_WHEN_STILL = 3  # to remove a container in which nothing can be running
_MOST_COMPLAINT = 64 << 10
_DEFAULTS = ("--log-driver=none",)  # or the runtime would keep all output, with its secrets
_FIXED = ("--interactive", "--tty=false", "--restart=no", "--stop-timeout=0", f"--entrypoint={SH}")


class ContainedJob(Job):
    _container: Container  # from `prepare` on

    def __init__(
        self,
        launch: Launch,
        record_path: str,
        signals: Signals,
        printed: Callable[[bytes], None],
        note: Callable[[str], None],
        log: Callable[[bytes], None],
    ) -> None:
        """`log` takes what the runtime itself says, which is no output of the job's."""
        super().__init__(launch, record_path, signals, printed, note)
        assert launch.container
        self.meter = ContainerMeter(launch.maxmemory, self._first_process)
        self._spec, self._log = launch.container, log
        self._image, self._digest = launch.container.image, ""
        self._mounts: list[tuple[str, str, str]] = []  # the path on the host, the one inside, and the options
        self._cpu_seconds: float | None = None
        self._has_folder = False
        self._is_attached = False  # its container has been started, and not seen to end
        self._may_run = False  # something may be running in it
        self._was_terminated = False  # its client, that is

    def prepare(self, stem: str, account: Account, env: Mapping[str, str], code: tuple[str, str] | None) -> str:
        """Makes ready for all commands, and returns the path of $WLOADCTL_OUTPUT on the host.

        `env` is the host's, and `code` has the path of the code's copy on the host and inside.
        """
        client, mark = Client(self._spec.runtime.command, account, env), os.urandom(6).hex()
        for each in self._spec.mounts:
            host = os.path.normpath(working_folder(self._launch.folder, each.host, home_of(client.env)))
            host = on_host(host, "", [code] if code else []) or host
            if not os.path.exists(host):  # docker would make an empty folder
                raise UnstartableError(f"its mount {host} is not on this host; make it, or correct `mount`")
            self._mounts.append((host, each.inside, ":ro" * each.is_read_only))
        folder = f"/tmp/wloadctl-{mark}.container" if account.is_other else f"{stem}.container"
        self._container = Container(client, f"wloadctl-{self._launch.key.partition('/')[0]}-{mark}", folder)
        self._note(self._container.record_line())
        outputs = f"{folder}/outputs"
        with account.acting():
            os.mkdir(folder, 0o700)
            self._has_folder = True
            for path in (outputs, self._container.status_path):
                with open(path, "x") as file:
                    os.fchmod(file.fileno(), 0o666)  # for whichever user the image has
        self._mounts += [(outputs, OUTPUTS, ":z"), (self._container.status_path, STATUS, ":z")]
        self._mounts += [(*code, ":ro,z")] if code else []
        set_subreaper(False)  # the runtime's own processes, some of which serve other containers, are not the job's
        return outputs

    def run(self, line: str, script: str, env: Mapping[str, str]) -> int | None:
        """Returns the command's exit code, or None if it was stopped before it gave one."""
        container, env = self._container, {**env, "WLOADCTL_OUTPUT": OUTPUTS}
        try:
            text = script_for(self._launch, line, script, env, [mount[:2] for mount in self._mounts])
            with container.client.account.acting():
                os.truncate(container.status_path, 0)
            given = tempfile.TemporaryFile(dir=container.folder, buffering=0)  # noqa: SIM115
            given.write(text)
            given.seek(0)
        except (ValueError, OSError) as error:
            raise UnstartableError(str(error)) from None
        try:
            with given:
                self._create()
                return None if self.is_stopping else self._start(given)
        finally:
            self._remove()
            self._may_run = False

    def usage(self) -> Report:
        """One that ended before the first sample has no peak, and one that was killed no processor time."""
        cpu_seconds = None if self._cpu_seconds is None else round(self._cpu_seconds, 3)
        return {"cpu_seconds": cpu_seconds, "peak_memory": self.meter.peak or None, "image_digest": self._digest}

    def excess(self) -> str:
        limit = (self._launch.maxmemory or 0) / 2**20
        return f"its container needed more memory than maxmemory, which is {limit:,.0f} MiB"

    def tidy(self) -> None:
        if self._has_folder:
            self._container.remove_folder()

    def _create(self) -> None:
        limit = self._launch.maxmemory
        arguments = ["create", *_DEFAULTS, *self._spec.runtime.options, *_FIXED, f"--name={self._container.name}"]
        arguments += [f"--memory={limit}", f"--memory-swap={limit}"] if limit else []
        arguments += [f"--volume={host}:{inside}{options}" for host, inside, options in self._mounts]
        exit_code, complaint = self._follow_client([*arguments, self._image, "-s"], None)
        if self.is_stopping:
            return
        if exit_code:
            raise self._refusal(last_words(complaint, exit_code))
        if not self._digest:
            try:
                self._note_image()
            except (RuntimeFailure, ValueError) as problem:
                raise self._refusal(str(problem)) from None

    def _note_image(self) -> None:
        """Later commands get the very same image, wherever its tag has gone by then.

        Its digest is the one by which a registry knows it, or its id if it has none.
        """
        self._image = self._container.inspect("Image")
        in_registries = json.loads(
            self._container.client.ask("image", "inspect", "--format={{json .RepoDigests}}", self._image)
        )
        repository = self._spec.image.partition("@")[0]
        nearest = sorted(in_registries or (), key=lambda each: each.partition("@")[0] not in repository)
        self._digest = nearest[0].partition("@")[2] if nearest else f"sha256:{self._image.rpartition(':')[2]}"
        with suppress(OSError):  # it is written again with the result
            self._note(report_line({"image_digest": self._digest}))

    def _start(self, script: IO[bytes]) -> int | None:
        self._is_attached = self._may_run = True
        exit_code, complaint = self._follow_client(["start", "--attach", "--interactive", self._container.name], script)
        self._is_attached, status = False, self._container.status()
        self._may_run = bool(exit_code) or status.exit_code is None
        if exit_code and status.has_begun:
            status = self._outlast()
        if status.cpu_seconds is not None:
            self._cpu_seconds = (self._cpu_seconds or 0) + status.cpu_seconds
        if self._launch.maxmemory and not self.is_stopping and self._ran_out_of_memory(status):
            self.limit_passed, self.is_stopping = "out_of_memory", True
        if self.is_stopping:
            return status.exit_code if status.has_begun else None
        if not status.has_begun:
            self._remove()
            if self._container.status().has_begun:  # after its client had gone
                raise LostError(f"{self._container.client.name} lost the container as it began")
            raise self._refusal(last_words(complaint, exit_code))
        if status.was_interrupted or status.exit_code is None:
            raise LostError("its container was stopped from outside, or its status file was deleted")
        if exit_code:
            raise LostError(
                f"{self._container.client.name} lost the container's output: {last_words(complaint, exit_code)}"
            )
        return status.exit_code

    def _ran_out_of_memory(self, status: Status) -> bool:
        if status.exit_code is not None:
            return status.ran_out_of_memory
        with suppress(RuntimeFailure):
            return self._container.inspect("State.OOMKilled") == "true"
        return False

    def _outlast(self) -> Status:
        """Waits for a container that may have outlived its client. Its limits and a stop still hold."""
        self._is_attached = True
        while self._may_run:
            with suppress(RuntimeFailure):
                self._may_run = bool(self._container.pid())
            if self._may_run:
                self.pause(_BETWEEN_TRIES)
                if not self.is_stopping:
                    self._enforce_limits()
        self._is_attached = False
        return self._container.status()

    def _follow_client(self, arguments: Sequence[str], script: IO[bytes] | None) -> tuple[int, bytes]:
        """Runs a call that may last. Only with a script is its output the job's. Returns its exit code and errors."""
        try:
            errors = tempfile.TemporaryFile(dir=self._container.folder)  # noqa: SIM115
            process = self._container.client.start(
                arguments,
                stdin=script or subprocess.DEVNULL,
                stdout=subprocess.PIPE if script else subprocess.DEVNULL,
                stderr=errors,
                cwd=self._container.folder,
                # A `create` that outlived the keeper might make a container after the last look for one. A `start`
                # must go on, since podman forgets the processes of a container whose start is cut short.
                preexec_fn=None if script else end_with_parent,
            )
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None
        with errors, process:
            process.returncode = self.follow(process.pid, os.dup(process.stdout.fileno()) if process.stdout else None)
            size = os.fstat(errors.fileno()).st_size
            self._log(complaint := os.pread(errors.fileno(), _MOST_COMPLAINT, max(size - _MOST_COMPLAINT, 0)))
        return process.returncode, complaint

    def _refusal(self, words: str) -> UnstartableError:
        return UnstartableError(f"{self._container.client.name} cannot run the image {self._spec.image}: {words}")

    def _remove(self) -> None:
        """Goes on for as long as something may be running in it, since the attempt keeps its slot and locks so long."""
        tries = 0
        while True:
            try:
                return self._container.remove()
            except RuntimeFailure as problem:
                if (tries := tries + 1) >= _TRIES_WHEN_STILL and not self._may_run:
                    self.remarks.append(f"its container {self._container.name} may be left behind, as {problem}")
                    return None
            self.pause(min(tries * _BETWEEN_TRIES, 5))

    def _first_process(self) -> int:
        with suppress(RuntimeFailure, ValueError):
            if self._is_attached and (status := self._container.status()).has_begun and status.exit_code is None:
                return int(self._container.inspect("State.Pid"))
        return 0

    def _begin_stop(self) -> None:
        self._next_round = time.monotonic()

    def _continue_stop(self) -> None:
        self._obey_signals()
        with suppress(RuntimeFailure):  # the next round tries again
            if self._is_attached and (time.monotonic() >= self._kill_at or not self._container.status().has_begun):
                self._container.remove()
                self._is_attached = False
            elif self._is_attached:
                if not self._container.status().was_interrupted:
                    self._container.terminate()
            elif self._command:
                with suppress(PermissionError):
                    os.kill(self._command, signal.SIGKILL if self._was_terminated else signal.SIGTERM)
                self._was_terminated = True
        soon = time.monotonic() + _BETWEEN_TRIES
        self._next_round = min(soon, self._kill_at if self._kill_at > time.monotonic() else math.inf)
