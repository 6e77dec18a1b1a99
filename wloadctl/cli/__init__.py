"""Arguments in, text out. A command that talks to the daemon imports nothing but click."""

from wloadctl.cli import daemon, insight, plans, repairs, runs, upkeep, web  # noqa: F401  (each adds its commands)
from wloadctl.cli.root import cli


def main() -> None:
    cli(prog_name="wloadctl")
