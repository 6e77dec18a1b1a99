"""Arguments in, text out. A command that talks to the daemon imports only click, the contract and the client."""

import atexit
import gc

from wloadctl.agents.host.environment import restore_locale
from wloadctl.cli.root import cli


def main() -> None:
    restore_locale()
    atexit.register(gc.freeze)  # or Python would spend a tenth of a short command on its last collections
    cli(prog_name="wloadctl")
