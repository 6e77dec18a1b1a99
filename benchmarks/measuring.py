"""What the measures share."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.installation import Installation
from tests.markup import job, parallel, serial

COMMAND = str(Path(sys.executable).with_name("wloadctl"))
BARE = (sys.executable, "-c", "import argparse, json, http.client")


class Figure(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


def ratio_figure(measure, ours, other, whose, most, unit="s"):
    result = f"{ours:.2f} {unit}, {ours / other:.2f} times {whose} {other:.2f} {unit}"
    return Figure(measure, result, f"at most {most} times", ours / other <= most)


@cache
def _scratch():
    """Under /var/tmp, which is a real disk where /tmp may be memory: every commit must pay for its fsync.

    It is deleted only at the end, because ext4 with no journal is slow to create files for a minute after many were
    deleted.
    """
    return tempfile.TemporaryDirectory(dir="/var/tmp")


@contextmanager
def installation(config=""):
    os.sync()  # so that what the last measure wrote slows no commit of this one
    with closing(Installation(Path(tempfile.mkdtemp(dir=_scratch().name)))) as made:
        made.configure(config)
        yield made


@contextmanager
def database(wl):
    """The installation's own SQLite file, to make a past that would take too long to live through."""
    with closing(sqlite3.connect(wl.home / "wloadctl.db", timeout=60)) as connection, connection:
        yield connection


def copy_rows(connection, table, copies, changes):
    """Copies each row of a table that many times. `changes` has, by column, SQL in the copy's number `n`."""
    values = [changes.get(row[1], f'"{row[1]}"') for row in connection.execute(f"PRAGMA table_info({table})")]
    connection.execute(
        f"WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {copies}) "
        f"INSERT INTO {table} SELECT {', '.join(values)} FROM counter, {table} WHERE n <= {copies}"
    )


def true_jobs(count, wide, **attributes):
    return (parallel if wide else serial)("root", *(job(f"j{n}", "/bin/true") for n in range(count)), **attributes)


def timed(where, *words):
    """The wall time and the peak memory, in MiB, of a command that must succeed."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, words)), cwd=where.folder, env=where.environment, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{words} failed"
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def medians(rounds, *commands):
    """Each command is (installation, words...). They take turns, so that a busy moment slows them alike."""
    times = [[timed(*command)[0] for command in commands] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def memory(pid, field="VmRSS"):
    """In MiB."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
