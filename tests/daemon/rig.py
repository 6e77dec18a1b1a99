"""Ways to look at a daemon, and to put it in situations that are hard to reach from outside."""

import json
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

from tests.forking import TAMPERING
from tests.installation import eventually


def node(wl, run, name):
    return next(each for each in wl.json("status", run)["nodes"] if each["name"] == name)


def reach(wl, run, **wanted):
    """Waits until the nodes are in these states."""
    eventually(lambda: wanted.items() <= wl.states(run).items(), f"run {run} has {wanted}")


def begun(wl, *names):
    eventually(lambda: set(names) <= set(wl.journal), f"{names} are in the journal")


def ping(wl):
    return wl.json("daemon", "status")


def log_of(wl, name_in_log):
    """The only log that holds this text."""
    return eventually(lambda: [path for path in wl.home.glob("jobs/*/*.log") if name_in_log in path.read_bytes()])[0]


def results_on_disk(wl):
    return sum("exited" in path.read_text() for path in wl.home.glob("jobs/*/*.record"))


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def tamper(wl, code, program="daemon run"):
    """Runs the code at the start of the installation's next daemons, or of whatever has these last arguments."""
    guarded = f"import sys\nif ' '.join(sys.orig_argv).endswith({program!r}):\n    exec({dedent(code)!r})\n"
    wl.environment["PYTHONPATH"] = str(wl.write(f"{TAMPERING}/sitecustomize.py", guarded).parent)


def signal_once_at(wl, target, number):
    """The next daemon sends itself the signal on its way into the function `module:name` or `module:Class.name`."""
    owner, _, name = target.rpartition("." if "." in target.partition(":")[2] else ":")
    tamper(
        wl,
        f"""
        import os, pkgutil
        owner = pkgutil.resolve_name({owner!r})
        real = getattr(owner, {name!r})
        def instead(*arguments, **options):
            if not os.path.exists({str(wl.folder / "signalled")!r}):
                open({str(wl.folder / "signalled")!r}, "w").close()
                os.kill(os.getpid(), {int(number)})
            return real(*arguments, **options)
        setattr(owner, {name!r}, instead)
        """,
    )


def table(header, **keys):
    """A table of the configuration."""
    return "\n".join([f"[{header}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items()), ""])


def ssh_agent(name, server, **keys):
    return table(f"agent.{name}", kind="ssh", host=server.host, options=server.options, **keys)


def put_secret(wl, name, value):
    (wl.home / "secrets").mkdir(exist_ok=True)
    (wl.home / "secrets" / name).write_text(f"{value}\n")


def share(wl, another, url, settings=""):
    """A second installation, and the same database and settings for both."""
    standby = another("standby")
    standby.environment = wl.environment | {"WLOADCTL_HOME": str(standby.home)}
    for each in (wl, standby):
        each.configure(f'database = "{url}"\n{settings}')
    return standby


def stands_by(wl):
    return ping(wl)["role"] == "standby"
