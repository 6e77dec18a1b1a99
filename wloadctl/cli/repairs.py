"""Commands that mend a run."""

import os
from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.following import work_and_wait
from wloadctl.cli.options import dry_run_option, key_option, node_argument, reason_option, run_argument, strict_option
from wloadctl.cli.output import emit, print_notes
from wloadctl.cli.root import Decorator, Function, command
from wloadctl.cli.run_text import changed_file_notes, headline, preview
from wloadctl.client import Client
from wloadctl.contract.actions import REPAIRS, Verb
from wloadctl.contract.repairs import Repair, RepairedJson, RepairedManyJson, RepairMany, describe_target
from wloadctl.contract.states import State
from wloadctl.errors import NoDaemon


def _flag(name: str, words: str) -> Decorator:
    return click.option(name, is_flag=True, help=words)


_latest_plan = _flag("--latest-plan", "Go on with the plan as now loaded (or its file), matching nodes by name.")
_despite_changes = _flag(
    "--force", "Even if the run has been replaced or has an outdated variable, or a job that passed has vanished."
)


def _repair(client: Client, request: Repair) -> None:
    def lines(run: RepairedJson) -> Iterator[str]:
        if node := run["node"]:
            hold = ", and is held from now on" if request.action == Verb.HOLD and node["state"] != State.HELD else ""
            because = text.because(node) if request.action == Verb.PASS else ""
            yield f"{node['name']} is {text.state(node['state'])}{hold}{because}"
        is_winding_down = request.action == Verb.CANCEL and not run["ended_at"]
        yield f"Run {run['run']} is being cancelled" if is_winding_down else headline(run)

    client.require_home()
    result = client.command(request)
    print_notes([*result["notes"], *changed_file_notes(result["changed_files"])])
    if "would_run" in result:
        emit(result, preview)
    else:
        emit(result, lines)


def _repair_and_wait(client: Client, request: Repair, strict: bool) -> int:
    client.require_home()
    return work_and_wait(client, Repair(**request.arguments(), environment=dict(os.environ)), strict)


@command("resume", "resume nightly", "resume 7 --latest-plan --dry-run")
@run_argument()
@_latest_plan
@_despite_changes
@click.option("--detach", is_flag=True, help="Do not wait. Needs the daemon.")
@reason_option
@dry_run_option
@strict_option
@key_option
def resume(
    client: Client,
    run: str,
    latest_plan: bool,
    force: bool,
    detach: bool,
    reason: str,
    dry_run: bool,
    strict: bool,
    key: str | None,
) -> int | None:
    """Continue a failed, cancelled or paused run, keeping what passed. In a live run, restart the failed jobs."""
    request = Repair(
        action=Verb.RESUME,
        run=run,
        latest_plan=latest_plan,
        force=force,
        reason=reason,
        dry_run=dry_run,
        request_key=key,
    )
    if detach or dry_run:
        _repair(client, request)
        return None
    return _repair_and_wait(client, request, strict)


@command("cancel", "cancel 7 --reason 'wrong date'")
@run_argument()
@click.option("--force", is_flag=True, help="Give up jobs that are stopping or unreachable. They may still be running.")
@click.option("--stop-cleanup/--keep-cleanup", default=None, help="Stop the `finally` groups too, or never do.")
@reason_option
@dry_run_option
@key_option
def cancel(
    client: Client, run: str, force: bool, stop_cleanup: bool | None, reason: str, dry_run: bool, key: str | None
) -> None:
    """Stop a run's jobs and end it. `finally` groups still run; a second cancel stops those too."""
    request = Repair(
        action=Verb.CANCEL,
        run=run,
        force=force,
        stop_cleanup=stop_cleanup,
        reason=reason,
        dry_run=dry_run,
        request_key=key,
    )
    try:
        _repair(client, request)
    except NoDaemon:
        _repair_and_wait(client, request, strict=False)


@command("ack", "ack 7 --reason 'the source sent nothing that day'")
@run_argument()
@click.option("--reason", required=True, metavar="TEXT", help="Why it needs nobody, for the audit trail.")
@dry_run_option
@key_option
def ack(client: Client, run: str, reason: str, dry_run: bool, key: str | None) -> None:
    """Say that a failed or stale run needs nobody, which takes it out of `status`. It keeps its state."""
    _repair(client, Repair(action=Verb.ACK, run=run, reason=reason, dry_run=dry_run, request_key=key))


@command("repair", "repair pass 7/rates 8/rates --reason 'loaded by hand'", "repair resume 7 8 9 --dry-run")
@click.argument("action", type=click.Choice([verb.value for verb in REPAIRS]), metavar="ACTION")
@click.argument("targets", nargs=-1, required=True, metavar="RUN[/NODE]...")
@_flag("--force", "As for that command.")
@_flag("--downstream", "As for `rerun`.")
@_flag("--across-plans", "As for `rerun`.")
@_flag("--latest-plan", "As for `resume` and `rerun`.")
@_flag("--stop-cleanup", "For `cancel`: stop the `finally` groups too. Here a second cancel does not.")
@reason_option
@dry_run_option
@key_option
def repair(client: Client, action: str, targets: tuple[str, ...], reason: str, key: str | None, **flags: bool) -> int:
    """Do one repair, such as `pass` or `resume`, to several runs or nodes.

    It needs the daemon, and does not wait. If some are refused, the others are still done, and it exits 1.
    """

    def lines(answer: RepairedManyJson) -> Iterator[str]:
        yield from preview(answer["preview"]) if answer["preview"] else ()
        for each in answer["results"]:
            if each["refusal"] or not flags["dry_run"]:
                outcome = f"refused: {each['refusal']}" if each["refusal"] else "done"
                yield text.plain(f"{action} {describe_target(each)}: {outcome}")

    request = RepairMany(action=Verb(action), targets=targets, reason=reason, request_key=key, **flags)
    answer = client.daemon().call(request)
    if previewed := answer["preview"]:
        print_notes([*previewed["notes"], *changed_file_notes(previewed["changed_files"])])
    emit(answer, lines)
    return int(any(each["refusal"] for each in answer["results"]))


def _simple(action: Verb, summary: str, example: str, *options: Decorator) -> None:
    """Adds a command that sends one repair and prints the answer."""

    def handle(
        client: Client,
        run: str,
        reason: str,
        dry_run: bool,
        key: str | None,
        node: str | None = None,
        force: bool = False,
        downstream: bool = False,
        across_plans: bool = False,
        latest_plan: bool = False,
    ) -> None:
        request = Repair(
            action=action,
            run=run,
            node=node,
            reason=reason,
            force=force,
            downstream=downstream,
            across_plans=across_plans,
            latest_plan=latest_plan,
            dry_run=dry_run,
            request_key=key,
        )
        _repair(client, request)

    handle.__doc__ = summary
    function: Function = handle
    for option in reversed((run_argument(), *options, reason_option, dry_run_option, key_option)):
        function = option(function)
    command(action.value, f"{action} {example}")(function)


_node = node_argument()
_simple(
    Verb.RERUN,
    "Run a node again.",
    "7 aggregate --downstream",
    _node,
    _flag("--downstream", "And all that depends on it."),
    _flag("--across-plans", "And all that was built on it in other plans, each once and in order."),
    _latest_plan,
    _despite_changes,
)
_simple(
    Verb.PASS,
    "Count a node as passed, so that its run goes on.",
    "7 rates --reason 'loaded by hand'",
    _node,
    _flag("--force", "Even if the run has been replaced, which makes it current again."),
)
_simple(Verb.SKIP, "Leave out a node that has not started.", "7 report --reason 'not needed today'", _node)
_simple(Verb.HOLD, "Keep a node, or all in a group, from starting.", "7 publish", _node)
_simple(
    Verb.RELEASE,
    "Let a held node start. With no NODE, let a run start despite `afterprevious`.",
    "7 publish",
    node_argument(required=False),
    _flag("--force", "With no NODE: despite `maxruns` too."),
)
_simple(
    Verb.KILL,
    "Stop a node and fail it, with no retry.",
    "7 orders --reason 'it hangs'",
    _node,
    _flag("--force", "Give up a job that is stopping or unreachable. It may still be running."),
)
_simple(Verb.PAUSE, "Start nothing more in a run until it is resumed. Running jobs go on.", "7")
