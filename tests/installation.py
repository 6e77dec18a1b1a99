"""The real command, with a home and a working folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests import forking
from tests.markup import job

WLOADCTL = [sys.executable, "-m", "wloadctl"]
PATIENCE = 90


def eventually(condition, what=""):
    """The first true value of the condition. A long wait asks more rarely, to leave the processors to other tests."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, f"never came true: {what or condition}"
        time.sleep(min(0.02 + waited / 8, 0.3))
    return value


def noting(name, then="true", **attributes):
    """A job that adds its name to the journal."""
    return job(name, f'echo "$WLOADCTL_JOB" >> journal; {then}', **attributes)


def gated(name, then="true", **attributes):
    """A job that adds its name to the journal, and then runs until `open(name)`."""
    return noting(name, f'until [ -e "open.$WLOADCTL_JOB" ]; do sleep 0.05; done; {then}', **attributes)


def states(run):
    return {node["name"]: node["state"] for node in run["nodes"]}


def outcomes(run, name):
    return [attempt["outcome"] for node in run["nodes"] if node["name"] == name for attempt in node["attempts"]]


class Installation:
    forks_daemon = False  # which is quicker to start, but no good for measuring

    def __init__(self, folder: Path, home: Path | None = None):
        self.folder, self.home = folder, home or folder / "home"
        folder.mkdir(parents=True, exist_ok=True)
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.environment = os.environ | {"WLOADCTL_HOME": str(self.home), "TZ": "UTC", "TEST_OWNER": str(folder)}
        self.daemon = None
        self._children = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def configure(self, text):
        (self.home / "wloadctl.toml").write_text(text)

    def open(self, name):
        self.write(f"open.{name}", "")

    @property
    def journal(self):
        path = self.folder / "journal"
        return path.read_text().splitlines() if path.exists() else []

    def spawn(self, *words, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {"cwd": self.folder, "env": self.environment, "text": True, "errors": "replace", **pipes}
        self._children.append(child := subprocess.Popen([*WLOADCTL, *map(str, words)], **defaults | options))
        return child

    def call(self, *words, code=0):
        """Runs a command to its end. `code` is the exit code that it must have, or None for any."""
        if forking.can_fork(self.environment):
            returncode, out, err = forking.call(list(map(str, words)), self.folder, self.environment, PATIENCE)
        else:
            child = self.spawn(*words)
            out, err = child.communicate(timeout=PATIENCE)
            returncode = child.returncode
        assert "Traceback" not in err, err
        assert code in (None, returncode), f"exit {returncode}: {out}{err}"
        return subprocess.CompletedProcess(words, returncode, out, err)

    def out(self, *words, code=0):
        return self.call(*words, code=code).stdout.strip()

    def refusal(self, *words):
        return self.call(*words, code=2).stderr

    def json(self, *words, code=0):
        return json.loads(self.out(*words, "--json", code=code))

    def run(self, xml, *words, code=None):
        return self.json("run", self.write("plan.xml", xml), *words, code=code)

    def load(self, xml, *words, name="plan"):
        return self.json("load", self.write(f"{name}.xml", xml), *words)[0]

    def launch(self, xml, *words, name="plan"):
        return int(self.out("trigger", self.load(xml, name=name)["plan"], *words))

    def wait(self, run):
        return self.json("wait", run, code=None)

    def states(self, run):
        return states(self.json("status", run))

    def start(self, **options):
        with open(self.folder / "daemon.out", "a") as output:
            if self.forks_daemon and not options and forking.can_fork(self.environment):
                self.daemon = forking.Fork(["daemon", "run"], self.folder, self.environment, output, output)
                self._children.append(self.daemon)
            else:
                options |= {"stdout": output, "stderr": output, "start_new_session": True}
                self.daemon = self.spawn("daemon", "run", **options)

        def is_up():
            assert self.daemon.poll() is None, (self.folder / "daemon.out").read_text()
            if not (self.home / "control.sock").exists():
                return False
            return self.call("daemon", "status", code=None).returncode == 0

        eventually(is_up, "the daemon answers")
        return self

    def crash(self):
        self.daemon.kill()
        self.daemon.wait()

    def processes(self):
        """All that this installation has started, known by a mark in their environment, which a fork does not show."""
        mark = f"TEST_OWNER={self.folder}\0".encode()
        found = [each.pid for each in self._children if isinstance(each, forking.Fork) and each.poll() is None]
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as variables:
                if mark in variables.read():
                    found.append(int(pid))
        return found

    def close(self):
        while found := self.processes():
            for pid in found:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for child in self._children:
            with child:
                child.kill()
