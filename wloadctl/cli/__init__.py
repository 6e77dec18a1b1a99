"""Arguments in, text out. A command that talks to the daemon imports only click, the contract and the client."""

from wloadctl.agents.host.environment import restore_locale
from wloadctl.cli.root import cli


def main() -> None:
    restore_locale()
    cli(prog_name="wloadctl")
