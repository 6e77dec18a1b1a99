"""Commands that give access to the web monitor and the HTTP API."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import key_option
from wloadctl.cli.output import emit, note
from wloadctl.cli.root import cli, command
from wloadctl.client import Client
from wloadctl.contract.access import CreateLink, CreateToken, ListTokens, RevokeToken
from wloadctl.contract.roles import Role

_ROLES = click.Choice([role.value for role in Role])
_WHAT_ROLES_DO = "A viewer reads, an operator also acts on runs, an admin also loads plans and makes tokens."


@command("web", "web", "web --role viewer")
@click.option("--role", type=_ROLES, default="admin", show_default=True, help=_WHAT_ROLES_DO)
@key_option
def web(client: Client, role: str, key: str | None) -> None:
    """Print a link that signs you in to the web monitor. It works once, within 10 minutes."""
    emit(client.daemon().call(CreateLink(role=Role(role), request_key=key)), lambda link: [link["url"]])


@cli.group()
def token() -> None:
    """Make, list and revoke tokens for the HTTP API."""


@command("create", "token create grafana --role viewer", "token create hook --role operator --days 90", group=token)
@click.argument("name")
@click.option("--role", type=_ROLES, required=True, help=_WHAT_ROLES_DO)
@click.option("--days", type=int, metavar="N", help="How long it lasts. Default: until it is revoked.")
@click.option("--plans", multiple=True, metavar="PATTERN", help="Limit it to these plans, as 'fin_*'. Repeatable.")
@key_option
def create(client: Client, name: str, role: str, days: int | None, plans: tuple[str, ...], key: str | None) -> None:
    """Print a new bearer token, once. Its name is the actor in the audit trail."""
    made = client.command(CreateToken(name=name, role=Role(role), days=days, plans=plans or None, request_key=key))
    emit(made, lambda _: [made["token"]])
    note("keep it now: only its hash is stored")


@command("list", "token list", group=token)
def list_tokens(client: Client) -> None:
    """List the tokens that are valid."""
    found = client.query(ListTokens())
    rows = (
        (
            t["name"],
            t["role"],
            text.when(t["created_at"]),
            text.when(t["expires_at"]) or "never",
            ", ".join(t["plans"] or ["all"]),
        )
        for t in found
    )
    emit(found, lambda _: text.table(("NAME", "ROLE", "CREATED", "EXPIRES", "PLANS"), rows, "No tokens."))


@command("revoke", "token revoke grafana", group=token)
@click.argument("name")
@key_option
def revoke(client: Client, name: str, key: str | None) -> None:
    """End a token, and the sessions that were made from it."""
    emit(client.command(RevokeToken(name=name, request_key=key)), lambda _: [f"revoked {text.plain(name)}"])
