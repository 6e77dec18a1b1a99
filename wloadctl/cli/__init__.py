"""Arguments in, text out. A command that talks to the daemon imports only click, the contract and the client."""

from wloadctl.agents.host.environment import restore_locale
from wloadctl.cli import (  # noqa: F401  (each adds its commands)
    daemon,
    deploying,
    diagnostics,
    events,
    graph,
    importing,
    language,
    logs,
    maintenance,
    past,
    plans,
    repairs,
    runs,
    simulations,
    upkeep,
    variables,
    web,
)
from wloadctl.cli.root import cli


def main() -> None:
    restore_locale()
    cli(prog_name="wloadctl")
