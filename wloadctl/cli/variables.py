"""Commands about variables."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import completing, key_option, reason_option
from wloadctl.cli.output import emit
from wloadctl.cli.root import Decorator, Function, cli, command
from wloadctl.client import Transport
from wloadctl.contract.variables import ReadVariables, SetVariable
from wloadctl.errors import InvalidRequest


@cli.group()
def var() -> None:
    """Read and change a plan's stored variables, or a run's own."""


def _plan_or_run(*words: str) -> Decorator:
    """Adds the arguments `[PLAN] WORDS...` as `given`, and the option that stands in place of PLAN."""
    given = click.argument("given", metavar=" ".join(("[PLAN]", *words)), nargs=-1, shell_complete=completing("plans"))
    run = click.option("--run", metavar="RUN", shell_complete=completing("plans", "runs"), help="In place of PLAN.")

    def decorate(function: Function) -> Function:
        return given(run(function))

    return decorate


def _split(given: tuple[str, ...], run: str | None, *words: str) -> tuple[str | None, tuple[str, ...]]:
    """Returns the plan, if no run was named, and the other arguments."""
    if len(given) != len(words) + (run is None):
        raise InvalidRequest(f"give {' '.join(('PLAN', *words))}, or --run RUN in place of PLAN")
    return (given[0], given[1:]) if run is None else (None, given)


@command("set", "var set nightly REGION eu", "var set --run 7 LENIENT Y", group=var)
@_plan_or_run("NAME", "VALUE")
@reason_option
@key_option
def set_variable(transport: Transport, given: tuple[str, ...], run: str | None, reason: str, key: str | None) -> None:
    """Set a variable."""
    plan, (name, value) = _split(given, run, "NAME", "VALUE")
    request = SetVariable(name=name, value=value, plan=plan, run=run, reason=reason, request_key=key)
    emit(transport.command(request), lambda _: ())


@command("get", "var get nightly day", group=var)
@_plan_or_run("NAME")
def get_variable(transport: Transport, given: tuple[str, ...], run: str | None) -> None:
    """Print a variable's value."""
    plan, (name,) = _split(given, run, "NAME")
    emit(transport.query(ReadVariables(plan=plan, run=run, name=name))[name], lambda value: [value])


@command("list", "var list nightly", "var list --run 7", group=var)
@_plan_or_run()
def list_variables(transport: Transport, given: tuple[str, ...], run: str | None) -> None:
    """List the variables."""
    plan, _ = _split(given, run)
    found = transport.query(ReadVariables(plan=plan, run=run))
    emit(found, lambda _: (f"{name}={text.plain(value)}" for name, value in found.items()))


@command("unset", "var unset nightly REGION", group=var)
@_plan_or_run("NAME")
@reason_option
@key_option
def unset_variable(transport: Transport, given: tuple[str, ...], run: str | None, reason: str, key: str | None) -> None:
    """Remove a variable, so that its default holds again."""
    plan, (name,) = _split(given, run, "NAME")
    request = SetVariable(name=name, value=None, plan=plan, run=run, reason=reason, request_key=key)
    emit(transport.command(request), lambda _: ())
