"""The command that prints what depends on what."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.options import plan_argument
from wloadctl.cli.output import emit, print_notes
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.contract.graph import GraphJson, PlanLinkJson, ReadGraph


def _label(link: PlanLinkJson) -> str:
    return " ".join(filter(None, (link["kind"], link["via"], "(earlier dates)" if link["earlier_dates"] else "")))


def _as_text(graph: GraphJson) -> Iterator[str]:
    rows = ((link["from"], "->", link["to"], _label(link)) for link in graph["links"])
    yield from text.table(("PRODUCER", "", "CONSUMER", "BY"), rows, "No plan depends on another.")
    linked = {name for link in graph["links"] for name in (link["from"], link["to"])}
    if linked and (alone := [name for name in graph["plans"] if name not in linked]):
        yield f"With no link: {', '.join(alone)}"


def _as_mermaid(graph: GraphJson) -> Iterator[str]:
    def quoted(words: str) -> str:
        return '"' + "".join(each if each.isalnum() or each in " _-." else f"#{ord(each)};" for each in words) + '"'

    names = dict.fromkeys([*graph["plans"], *(link["from"] for link in graph["links"])])
    ids = {name: f"p{number}" for number, name in enumerate(names, 1)}
    yield "flowchart LR"
    yield from (f"    {id}[{quoted(name)}]" for name, id in ids.items())
    for link in graph["links"]:
        arrow = "-.->" if link["earlier_dates"] else "-->"
        yield f"    {ids[link['from']]} {arrow}|{quoted(_label(link))}| {ids[link['to']]}"


@command("graph", "graph", "graph daily --mermaid")
@plan_argument(required=False)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
def graph(transport: Transport, plan: str | None, mermaid: bool) -> None:
    """Print what depends on what, through `waitfor`, `flow` and events."""
    found = transport.query(ReadGraph(plan=plan))
    print_notes(found["notes"])
    emit(found, _as_mermaid if mermaid else _as_text)
