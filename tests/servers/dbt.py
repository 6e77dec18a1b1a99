"""A real dbt, which `make test` installs in an environment of its own."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers import require, wait_until

_FOLDER = Path(__file__).parents[2] / ".venv/dbt"


def dbt_environment() -> dict[str, str]:
    """The variables that put dbt on the PATH and keep it from reporting its use."""
    require(
        (_FOLDER / ".installed").exists(),
        "dbt is not installed, or does not start on this Python; try `make .venv/dbt/.installed PYTHON=python3.11`",
    )
    return {"PATH": f"{_FOLDER}/bin:{os.environ['PATH']}", "DO_NOT_TRACK": "1"}


@contextmanager
def forked_dbt() -> Iterator[dict[str, str]]:
    """The same variables, for a `dbt` that starts at once. See `dbt_forks.py`."""
    environment = dbt_environment()
    python, program = _FOLDER / "bin/python", Path(__file__).with_name("dbt_forks.py")
    with TemporaryDirectory(prefix="dbt-") as folder:
        address, command = Path(folder, "socket"), Path(folder, "dbt")
        command.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [python, "-IS", program, "call", address]))} "$@"\n')
        command.chmod(0o700)
        words = [python, "-I", program, "serve", address]
        with subprocess.Popen(words, stdin=subprocess.PIPE, env=os.environ | environment) as server:
            wait_until(lambda: address.exists() or server.poll() is not None, lambda: "dbt does not start")
            yield environment | {"PATH": f"{folder}:{environment['PATH']}"}
