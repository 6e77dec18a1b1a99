"""Commands that mend a run."""

import os
from collections.abc import Iterator
from typing import Any

import click

from wloadctl.cli import backfills, text
from wloadctl.cli.following import work_and_wait
from wloadctl.cli.options import dry_run_option, key_option, node_argument, reason_option, run_argument, strict_option
from wloadctl.cli.output import emit, print_notes
from wloadctl.cli.root import Decorator, Function, command
from wloadctl.cli.run_text import changed_file_notes, headline, preview
from wloadctl.client import Transport
from wloadctl.contract.actions import (
    DECISIONS,
    ONLY_THIS_REQUEST,
    OPTIONS,
    REPAIRS,
    RepairKind,
    Verb,
    flag_of,
    repairs_taking,
)
from wloadctl.contract.backfill_names import backfill_number
from wloadctl.contract.backfills import STEERING, SteerBackfill
from wloadctl.contract.repairs import Repair, RepairedJson, RepairedManyJson, RepairMany, describe_target
from wloadctl.contract.states import State
from wloadctl.errors import NoDaemon


def _repair(transport: Transport, request: Repair) -> None:
    def lines(run: RepairedJson) -> Iterator[str]:
        if node := run["node"]:
            hold = ", and is held from now on" if request.action == Verb.HOLD and node["state"] != State.HELD else ""
            because = text.because(node) if request.action == Verb.PASS else ""
            yield f"{node['name']} is {text.state(node['state'])}{hold}{because}"
        is_winding_down = request.action == Verb.CANCEL and not run["ended_at"]
        yield f"Run {run['run']} is being cancelled" if is_winding_down else headline(run)

    result = transport.ask(request)
    print_notes([*result["notes"], *changed_file_notes(result["changed_files"])])
    if "would_run" in result:
        emit(result, preview)
    else:
        emit(result, lines)


def _repair_and_wait(transport: Transport, request: Repair, strict: bool) -> int:
    transport.require_home()
    return work_and_wait(transport, Repair(**request.arguments(), environment=dict(os.environ)), strict)


def _parameters(verb: Verb, kind: RepairKind) -> Iterator[Decorator]:
    yield run_argument()
    if "node" in kind.on:
        yield node_argument(required=kind.on == ("node",))
    for option, words in kind.options.items():
        if option == "stop_cleanup":
            words += " With neither flag, a second cancel does."
            yield click.option("--stop-cleanup/--keep-cleanup", default=None, help=words)
        else:
            yield click.option(flag_of(option), is_flag=True, help=words)
    if verb is Verb.RESUME:
        yield click.option("--detach", is_flag=True, help="Do not wait. Needs the daemon.")
        yield strict_option
    if verb in DECISIONS:
        yield click.option("--request", type=int, metavar="N", help=ONLY_THIS_REQUEST)
    if kind.needs_reason:
        words = f"Say {kind.needs_reason}, for the audit trail."
        yield click.option("--reason", required=True, metavar="TEXT", help=words)
    else:
        yield reason_option
    yield from (dry_run_option, key_option)


def _add_command(verb: Verb, kind: RepairKind) -> None:
    """Adds the command of one repair. A resume waits for its run, and so does a cancel that finds no daemon."""

    def send(
        transport: Transport, key: str | None, detach: bool = False, strict: bool = False, **fields: Any
    ) -> int | None:
        waits = verb is Verb.RESUME and not (detach or fields["dry_run"])
        if verb in STEERING and (number := backfill_number(fields["run"])):
            del fields["run"]
            steering = SteerBackfill(action=verb, backfill=number, request_key=key, **fields)
            return backfills.steer(transport, steering, waits, strict)
        request = Repair(action=verb, request_key=key, **fields)
        if waits:
            return _repair_and_wait(transport, request, strict)
        try:
            _repair(transport, request)
        except NoDaemon:
            if verb is not Verb.CANCEL:
                raise
            _repair_and_wait(transport, request, strict)
        return None

    send.__doc__ = kind.help
    function: Function = send
    for parameter in reversed(list(_parameters(verb, kind))):
        function = parameter(function)
    command(verb.value, *(f"{verb} {example}" for example in kind.examples))(function)


for _verb, _kind in REPAIRS.items():
    _add_command(_verb, _kind)


def _every_option(function: Function) -> Function:
    for option in reversed(OPTIONS):
        words = f"As for {', '.join(repairs_taking(option))}."
        function = click.option(flag_of(option), is_flag=True, help=words)(function)
    return function


@command("repair", "repair pass 7/rates 8/rates --reason 'loaded by hand'", "repair resume 7 8 9 --dry-run")
@click.argument("action", type=click.Choice([verb.value for verb in REPAIRS]), metavar="ACTION")
@click.argument("targets", nargs=-1, required=True, metavar="RUN[/NODE]...")
@_every_option
@reason_option
@dry_run_option
@key_option
def repair(
    transport: Transport, action: str, targets: tuple[str, ...], reason: str, key: str | None, **flags: bool
) -> int:
    """Do one repair, such as `pass` or `resume`, to several runs or nodes.

    It needs the daemon, and does not wait. If some are refused, the others are still done, and it exits 1.
    A second cancel stops no clean-up here; only --stop-cleanup does.
    """

    def lines(answer: RepairedManyJson) -> Iterator[str]:
        if answer["preview"]:
            yield from preview(answer["preview"])
        for each in answer["results"]:
            if each["refusal"] or not flags["dry_run"]:
                outcome = f"refused: {each['refusal']}" if each["refusal"] else "done"
                yield text.plain(f"{action} {describe_target(each)}: {outcome}")

    request = RepairMany(action=Verb(action), targets=targets, reason=reason, request_key=key, failed_by=None, **flags)
    answer = transport.daemon().call(request)
    if previewed := answer["preview"]:
        print_notes([*previewed["notes"], *changed_file_notes(previewed["changed_files"])])
    emit(answer, lines)
    return int(any(each["refusal"] for each in answer["results"]))
