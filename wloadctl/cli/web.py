"""Commands that give access to the web monitor and the HTTP API."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import key_option
from wloadctl.cli.output import emit, note
from wloadctl.cli.root import cli, command
from wloadctl.client import Transport
from wloadctl.contract.access import CreateLink, CreateToken, ListTokens, RevokeMade, RevokeToken
from wloadctl.contract.actions import command_line
from wloadctl.contract.roles import Role
from wloadctl.errors import InvalidRequest

_ROLES = click.Choice([role.value for role in Role])
_WHAT_ROLES_DO = "A viewer reads, an operator also acts on runs, an admin also loads plans and makes tokens."


@command("web", "web", "web --role viewer")
@click.option("--role", type=_ROLES, default="admin", show_default=True, help=_WHAT_ROLES_DO)
@key_option
def web(transport: Transport, role: str, key: str | None) -> None:
    """Print a link that signs you in to the web monitor. It works once, within 10 minutes."""
    emit(transport.ask(CreateLink(role=Role(role), request_key=key)), lambda link: [link["url"]])


@cli.group()
def token() -> None:
    """Make, list and revoke tokens for the HTTP API."""


@command("create", "token create grafana --role viewer", "token create hook --role operator --days 90", group=token)
@click.argument("name")
@click.option("--role", type=_ROLES, required=True, help=_WHAT_ROLES_DO)
@click.option(
    "--days", type=int, metavar="N", help="How long it lasts. Default: as long as a token that makes it, or for ever."
)
@click.option("--plans", multiple=True, metavar="PATTERN", help="Limit it to these plans, as 'fin_*'. Repeatable.")
@key_option
def create(
    transport: Transport, name: str, role: str, days: int | None, plans: tuple[str, ...], key: str | None
) -> None:
    """Print a new bearer token, once. Its name is the actor in the audit trail."""
    made = transport.command(CreateToken(name=name, role=Role(role), days=days, plans=plans or None, request_key=key))
    emit(made, lambda _: [made["token"]])
    note("keep it now: only its hash is stored")
    if made["expires_at"] and not days:
        note(f"it expires with the token that made it, at {text.due(made['expires_at'])}")


@command("list", "token list", group=token)
def list_tokens(transport: Transport) -> None:
    """List the tokens and sign-ins that have not expired."""
    found = transport.query(ListTokens())
    rows = (
        (
            t["name"],
            t["role"],
            text.when(t["created_at"]),
            text.when(t["expires_at"]) or "never",
            ", ".join(t["plans"] or ["all"]),
            t["created_by"] or "",
            text.when(t["last_used_at"]),
            f"suspended: {t['suspended']}" if t["suspended"] else "",
        )
        for t in found
    )
    header = "NAME", "ROLE", "CREATED", "EXPIRES", "PLANS", "MADE BY", "LAST USED", ""
    emit(found, lambda _: text.table(header, rows, "No tokens."))


@command("revoke", "token revoke grafana", "token revoke --made-by ci", group=token)
@click.argument("name", required=False)
@click.option("--made-by", metavar="NAME", help="End all that this person or token has made, and a person's sign-ins.")
@key_option
def revoke(transport: Transport, name: str | None, made_by: str | None, key: str | None) -> None:
    """End a token or a sign-in, and the sessions that were made from it."""
    if made_by is not None and name is None:
        made = transport.command(RevokeMade(made_by=made_by, request_key=key))
        emit(made, lambda _: (f"revoked {text.plain(each['name'])}" for each in made))
        return
    if made_by is not None or name is None:
        raise InvalidRequest("give a token's name, or else --made-by")
    revoked = transport.command(RevokeToken(name=name, request_key=key))
    emit(revoked, lambda _: [f"revoked {text.plain(name)}"])
    if revoked["made"]:
        ending = command_line("token revoke", options=["--made-by", revoked["holder"]])
        note(
            text.plain(
                f"still valid, and made by {revoked['holder']}: {', '.join(revoked['made'])}; `{ending}` ends them"
            )
        )
