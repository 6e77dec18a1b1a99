"""The arguments and options that several commands share. Their limits are in the contract."""

from collections.abc import Callable, Sequence

import click
from click.shell_completion import CompletionItem

from wloadctl.cli.root import Decorator, transport_of
from wloadctl.contract.plans import ListNames
from wloadctl.contract.states import RUN_PASSED, RunState
from wloadctl.errors import Refusal


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if value.find("=") < 1:
            raise click.BadParameter(f"{value!r} has no = after a name; write {option.metavar}")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


def pairs_option(flag: str, name: str, metavar: str, words: str) -> Decorator:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=f"{words} Repeatable.")


def completing(*kinds: str) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
        given = context.params if "nodes" in kinds else {}
        try:
            names = transport_of(context).query(ListNames(run=given.get("run"), plan=given.get("plan")))
        except Refusal:
            return []
        known = {"plans": names["plans"], "runs": names["runs"], "nodes": names["nodes"]}
        found = [CompletionItem(name) for kind in kinds for name in known.get(kind, ()) if name.startswith(begun)]
        return found or ([CompletionItem(begun, type="file")] if "files" in kinds else [])

    return complete


def counts_as_passed(state: RunState, strict: bool) -> bool:
    """Says what `--strict` makes of how a run or a backfill has ended."""
    return state == RunState.SUCCEEDED if strict else state in RUN_PASSED


def plan_argument(required: bool = True) -> Decorator:
    return click.argument("plan", required=required, shell_complete=completing("plans"))


def run_argument(required: bool = True) -> Decorator:
    return click.argument("run", required=required, shell_complete=completing("plans", "runs"))


def node_argument(required: bool = True) -> Decorator:
    return click.argument("node", required=required, shell_complete=completing("nodes"))


def limit_option(default: int) -> Decorator:
    return click.option("--limit", type=int, metavar="N", default=default, show_default=True, help="How many.")


def dates_options(what: str) -> Decorator:
    first = click.option("--from", "first", metavar="DATE", help=f"The first {what}.")
    last = click.option("--to", "last", metavar="DATE", help="The last.")
    return lambda function: first(last(function))


plan_option = click.option("--plan", metavar="PLAN", shell_complete=completing("plans"), help="Only this plan's.")
target_argument = click.argument("target", metavar="FILE|PLAN", shell_complete=completing("plans", "files"))
variables_option = pairs_option("--var", "variables", "NAME=VALUE", "Give a variable a value.")
when_option = click.option(
    "--date", metavar="DATE|TIME", help="The run date, as 2027-01-04, or a due time, as 2027-01-04T23:00. Default: now."
)
encoding_option = click.option("--encoding", metavar="NAME", help="As GBK. It overrides what a file declares.")
reason_option = click.option("--reason", default="", metavar="TEXT", help="Why, for the audit trail.")
only_option = click.option(
    "--only", multiple=True, metavar="NODE", help="Run just this, and skip the rest. Repeatable."
)
downstream_option = click.option("--downstream", is_flag=True, help="With --only: and all that depends on it.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would run, and change nothing.")
strict_option = click.option("--strict", is_flag=True, help="Exit 1 for a `warning` too.")
files_argument = click.argument("files", metavar="FILE|DIR...", nargs=-1, required=True, type=click.Path())
folder_option = click.option(
    "--folder",
    metavar="DIR",
    help="Send the text, as if it lay in this folder of the daemon's host, where its jobs run.",
)
key_option = click.option("--key", metavar="KEY", help="Act only once for this key; a repeat gets the first answer.")
