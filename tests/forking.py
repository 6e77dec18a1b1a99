"""Runs the command in forks of one Python that has imported it already, which is many times cheaper than a new one.

Each call still has a process, a folder and an environment of its own. Run as a program, this file is that one Python.
"""

import atexit
import ctypes
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

ROOT = Path(__file__).parents[1]
PRELOADED_PACKAGES = ("wloadctl.cli", "wloadctl.operations", "wloadctl.plan", "wloadctl.expr", "wloadctl.schedule")
PRELOADED = (
    *("wloadctl.daemon.embedded", "wloadctl.store.opening", "wloadctl.web.listener", "wloadctl.web.app"),
    *("apscheduler.triggers.cron", "rich.live", "rich.table", "tzlocal"),
)
TAMPERING = "tampering"  # a folder of this name on PYTHONPATH holds only a sitecustomize.py, which a fork runs too
READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_", "FAKETIME")  # a fork would not obey a change in these variables
PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434  # conda's Python has no functions for these system calls

_starting = threading.Lock()


def _system_call(*arguments):
    if (answer := ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer


def _is_tampered(environment):
    return Path(environment.get("PYTHONPATH", "")).name == TAMPERING


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


_ORIGINAL = dict(os.environ)


def can_fork(environment):
    ignored = {"PYTHONPATH": None} if _is_tampered(environment) else {}
    return _read_at_start(environment) | ignored == _read_at_start(_ORIGINAL) | ignored


@cache
def _server():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen([sys.executable, "-m", __name__], stdin=theirs, cwd=ROOT, env=_ORIGINAL)
    atexit.register(process.wait)
    atexit.register(ours.close)  # which ends it
    return ours


class Fork:
    """`wloadctl WORDS` in a session of its own, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, words, folder, environment, stdout, stderr):
        with _starting:
            server = _server()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(server, [b"call"], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
            self._channel = ours.makefile("rw")
        self.args, self.pid, self.returncode = words, int(self._channel.readline()), None
        self._process = _system_call(PIDFD_OPEN, self.pid, 0)  # it waits for its request, so it is still there
        print(json.dumps([words, str(folder), dict(environment)]), file=self._channel, flush=True)

    def poll(self, timeout=0):
        if self.returncode is None:
            ending = select.poll()
            ending.register(self._process)
            if ending.poll(None if timeout is None else timeout * 1000):
                with self._channel, suppress(ConnectionResetError):
                    self.returncode = -signal.SIGKILL  # unless it says otherwise
                    self.returncode = int(self._channel.readline() or self.returncode)
                os.close(self._process)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                _system_call(PIDFD_SEND_SIGNAL, self._process, number, 0, 0)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()


def call(words, folder, environment, timeout):
    """Returns the exit code, standard output and standard error of `wloadctl WORDS`."""
    with TemporaryFile() as out, TemporaryFile() as err, Fork(words, folder, environment, out, err) as fork:
        return fork.wait(timeout), _text(out), _text(err)


def _text(file):
    file.seek(0)
    return file.read().decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _be_the_command(descriptors):
    channel = socket.socket(fileno=descriptors[0]).makefile("rw")
    for target, source in enumerate([os.open(os.devnull, os.O_RDONLY), *descriptors[1:]]):
        os.dup2(source, target)
        os.close(source)
    os.set_inheritable(descriptors[0], False)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    print(os.getpid(), file=channel, flush=True)
    words, folder, environment = json.loads(channel.readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv = ["wloadctl", *words]
    sys.orig_argv = [sys.executable, "-m", *sys.argv]
    code = 0
    try:
        if _is_tampered(environment):
            runpy.run_path(f"{environment['PYTHONPATH']}/sitecustomize.py")
        import_module("wloadctl.cli").main()
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    print(code, file=channel, flush=True)


def _prepare():
    """Does once what each fork would otherwise do: imports modules, migrates a store and compiles the usual SQL."""
    from tests.engine.stage import Stage
    from tests.markup import job, serial
    from tests.stores import make_all_stores_cheap

    for package in PRELOADED_PACKAGES:
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    for module in PRELOADED:
        import_module(module)
    make_all_stores_cheap()
    with TemporaryDirectory() as folder, closing(Stage(Path(folder))) as stage:
        stage.run(serial("root", job("a"), job("b")), b=1)
        stage.why(1)
        stage.ask("resume", 1).play().crash()
        for report in ("overview", "runs", "plans"):
            stage.report(report)


def _serve():
    gc.disable()  # importing makes little garbage
    _prepare()
    gc.freeze()  # or each fork's collections would copy its pages
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the forks
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 16, 3)[1]:
        if not os.fork():
            try:
                _be_the_command(descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve()
