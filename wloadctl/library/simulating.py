"""Rehearsing plans from Python, with no daemon."""

import os
from typing import Any

from wloadctl.client import Transport
from wloadctl.home import Home
from wloadctl.library.client import Client


def simulate(target: Any, *, home: Any = None, config: Any = None, **arguments: Any) -> Any:
    """Rehearse one run on a virtual clock, or with `first` a folder of plans from that day to `last`.

    It starts no process and writes nothing. It goes by the durations, the plans and the configuration of a home only if
    `home` or $WLOADCTL_HOME names one, so that a test does not depend on what its machine has run. `config` names a
    wloadctl.toml. The other arguments are those of `Client.simulate`, or of `Client.simulate_estate`.
    """
    if home:
        Transport(Home(os.fspath(home))).require_home()
    client = Client(home=home or os.environ.get("WLOADCTL_HOME") or os.devnull, config=config)
    rehearse = client.simulate_estate if arguments.keys() & {"first", "last"} else client.simulate
    return rehearse(target, **arguments)
